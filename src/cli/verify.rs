//! `seedprobe verify`: renders again, and says what has changed since the baseline.

use clap::Args;

use super::record;
use crate::base::{Exit, OnFile, Result, Seed, Seeds, atomic, bail, shown_path};
use crate::experiment::{
    Earlier, KeptFrames, Purpose, as_written_today, measure_change, read_snapshot,
};
use crate::judge::Changes;
use crate::report::Run;

#[derive(Args)]
pub struct Arguments {
    /// Accept a drift in arithmetic if no value moves by more than this, in the frames' own units
    #[arg(long, value_name = "AMOUNT", value_parser = crate::base::amount, allow_negative_numbers = true)]
    #[arg(help_heading = "Baseline")]
    tolerance: Option<f64>,

    /// Say what changed, and then make it the baseline
    #[arg(long, help_heading = "Baseline")]
    update: bool,

    #[command(flatten)]
    gate: record::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    arguments.gate.publish(|| verify(arguments))
}

fn verify(&Arguments { ref gate, tolerance, update }: &Arguments) -> Result<Run> {
    let (file, name) = (&gate.baseline, shown_path(&gate.baseline));
    if file.try_exists().is_ok_and(|exists| !exists) {
        bail!("there is no baseline {name}; `seedprobe record` writes one");
    }
    let baseline = read_snapshot(file)?;
    if update {
        atomic::check_writable(file)?;
    }
    let seeds = Seeds::try_from(baseline.seeds.clone()).on_file("use the baseline", file)?;
    if gate.probe.check.seeds.is_some_and(|given| given != seeds) {
        let Seeds(a, b) = seeds;
        bail!("{name} has seeds {a},{b}; drop `--seeds`, or record it again with the others");
    }
    let mut probe = gate.load()?;
    if probe
        .design
        .random_seed
        .is_some_and(|value| baseline.seeds.contains(&Seed(value.cast_unsigned())))
    {
        bail!("{name} has the value of `--random-seed` among its seeds; record it again");
    }
    // A check that was given no seeds would test 0, whichever ones the baseline has.
    probe.design.tests_zero = probe.design.seeds.0 == Seed(0);
    probe.design.seeds = seeds;
    let baseline = as_written_today(baseline, &probe.target);

    let purpose = Purpose::Verify { baseline: &baseline, update, is_exact: tolerance.is_none() };
    gate.examine(&probe, purpose, Some(&baseline), |run, snapshot, tested| {
        let mut changes = Changes::after_tests(&baseline, snapshot, tolerance, tested);
        // The run directory gets the frames that changed, so that a report needs no baseline.
        let earlier = KeptFrames(run.dir.earlier_frames());
        for change in changes.renders.iter_mut().filter(|change| change.drift.is_some()) {
            let before = change.before.clone();
            let changed = change.changed.iter().filter_map(|frame| before.get(frame).copied());
            KeptFrames::beside(file).copy_to(&earlier, changed)?;
            let now = run.output(change.seed)?;
            measure_change(change, &Earlier::Kept(&earlier, &before), &now, None)?;
        }
        Ok(Some(changes))
    })
}
