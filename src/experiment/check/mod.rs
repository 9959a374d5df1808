//! The experiment behind `seedprobe check`. `docs/verdicts.md` walks through it.

mod cache;
mod control;
mod culprit;
mod inquiry;
mod locate;
mod perturb;
mod renders;
mod screen;
mod set_aside;
mod set_order;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod thorough;
mod undecoded;

use std::collections::{HashSet, VecDeque};

use control::{Control, Setting};
use inquiry::Inquiry;
use renders::Renders;

use super::{Evidence, Step};
use crate::probe::{Design, Seed, Seeds};
use crate::trace::{Id, Origin};
use crate::trial::{Spec, Trial};
use crate::verdict::{Facts, trust_option};

/// How often a blank output is tried again, with another seed or other replacement values.
const RETRIES: u32 = 3;

pub fn check<'e>(evidence: &'e Evidence, design: &Design) -> Step<Facts<'e>> {
    let mut facts = if design.has_seed {
        seed_path(evidence, design)?
    } else {
        let mut facts = repeatability(evidence, &Spec::plain(design.seeds.0), design.repeats)?;
        facts.doubts.push(
            "the output repeats, so there is no op to locate; for a verdict, give the command \
             {seed} or pass `--inject-seed`"
                .to_owned(),
        );
        facts
    };
    let is_watched = facts.first.trace.environment.as_ref().is_some_and(|it| it.torch.is_some());
    match facts.racing.filter(|_| design.locate) {
        Some(racing) if is_watched => facts.located = Some(locate::run(evidence, racing)?),
        Some(_) => facts.untested.push("which op differs, as no torch was seen".to_owned()),
        None => {}
    }
    Ok(facts)
}

/// Whether `base` repeats, and which unseeded draws move it. It says nothing about the seed.
pub fn repeatability<'e>(evidence: &'e Evidence, base: &Spec, count: u32) -> Step<Facts<'e>> {
    let mut facts = Facts::new(evidence.trial(base.clone())?, Seeds(base.seed, base.seed));
    let setting =
        Setting { other_seed: base.seed, repeats: count, thorough: false, covers_other: false };
    let control = Control::settle(evidence, base, setting)?;
    facts.count_outputs(&control.plain.repeats);
    Inquiry::run(control, &mut facts)?.find_culprits(&mut facts)?;
    note_missing_evidence(evidence, &mut facts);
    Ok(facts)
}

/// Asks for it together with the others that a sound renderer needs.
pub fn first_render<'e>(evidence: &'e Evidence, design: &Design) -> Step<&'e Trial> {
    let Seeds(a, b) = design.seeds;
    let last = design.repeat_both.then(|| Spec::plain(b).repeated(1));
    let later = Renders::specs(&Spec::plain(a), b, design.repeats).into_iter().chain(last);
    evidence.trial_before(Spec::plain(a), later)
}

fn seed_path<'e>(evidence: &'e Evidence, design: &Design) -> Step<Facts<'e>> {
    let Seeds(a, b) = design.seeds;
    let mut facts = Facts::new(first_render(evidence, design)?, design.seeds);
    let Some(a) = usable_seed(evidence, a, b, &mut facts)? else { return Ok(facts) };
    let Some(b) = usable_seed(evidence, b, a, &mut facts)? else { return Ok(facts) };
    facts = Facts::new(evidence.trial(Spec::plain(a))?, Seeds(a, b));

    (facts.ranks, facts.is_injected) = (design.ranks, design.injects_seed);
    if cache::look_for(evidence, &mut facts)? {
        return Ok(facts);
    }

    let (repeats, thorough) = (design.repeats, design.thorough);
    let setting = Setting { other_seed: b, repeats, thorough, covers_other: true };
    let control = Control::settle(evidence, &Spec::plain(a), setting)?;
    facts.count_outputs(&control.plain.repeats);
    let mut first = Inquiry::run(control, &mut facts)?;
    // Each of these is a render that may hold a fault which the first does not.
    let mut further = VecDeque::new();
    let is_wanted =
        (design.thorough && facts.verdict().passes()) || (design.repeat_both && !facts.varies());
    if first.other_seed_needs_its_own()? || is_wanted {
        further.push_back((Spec::plain(b), a));
    } else if evidence.known(&Spec::plain(b).repeated(1)).is_none() {
        facts.untested.push(format!("whether seed {b} repeats"));
    }
    further.extend(first.branches.iter().map(|trial| (trial.spec.holding(), b)));
    while let Some((base, other)) = further.pop_front() {
        let setting = Setting { other_seed: other, repeats: 2, thorough, covers_other: false };
        let mut inquiry = Inquiry::run(Control::settle(evidence, &base, setting)?, &mut facts)?;
        // An inquiry into a branch opens none of its own, so this ends.
        further.extend(inquiry.branches.iter().map(|trial| (trial.spec.holding(), other)));
        inquiry.drop_leads_known_to(&first);
        inquiry.find_culprits(&mut facts)?;
    }
    first.find_culprits(&mut facts)?;
    if facts.verdict().passes() {
        undecoded::test(&first.control, &mut facts)?;
    }
    cache::behind_discarded_noise(evidence, &mut facts);

    if design.thorough && facts.verdict().passes() {
        thorough::run(evidence, design, &mut facts)?;
    } else {
        let how = if design.thorough { "fix the verdict first" } else { "pass --thorough" };
        let cases = if design.can_call_twice {
            "seed 0, large seeds and a second call in one process"
        } else {
            "seed 0 and large seeds"
        };
        facts.untested.push(format!("{cases} ({how})"));
    }
    note_missing_evidence(evidence, &mut facts);
    Ok(facts)
}

fn note_missing_evidence(evidence: &Evidence, facts: &mut Facts) {
    let counts = |it: &&Trial| it.spec.watched && it.spec.ops.is_none() && !it.frames.is_empty();
    for trial in evidence.trials().iter().filter(counts) {
        let (trace, number) = (&trial.trace, trial.number);
        facts.unseen.extend(trace.unseen.clone());
        facts.trusted.extend(trace.trusted.iter().cloned());
        facts.untested.extend(trace.untested.iter().cloned());
        facts.untested.extend(trial.caveat.map(str::to_owned));
        if let Some(name) = trace.abandoned.first() {
            facts.doubts.push(format!(
                "{name} was still running long after render {number} had ended, and may have had \
                 more to write; wait for it, or pass `{}` if it adds no noise",
                trust_option(name)
            ));
        }
        if trace.is_damaged() {
            facts.doubts.push(format!("the record of render {number} is damaged or cut short; check the disk and run it again"));
        } else if facts.first.trace.is_watched() && !trace.is_whole() {
            facts.unseen.insert("a process that ended before it could report".to_owned(), None);
        }
    }
    let trace = &facts.first.trace;
    if !facts.with_fixed.is_empty()
        && !facts.with_seed.is_empty()
        && facts.first.frames.iter().any(|it| it.lossy)
    {
        facts.doubts.push(Facts::LOSSY.to_owned());
    }
    let drawing: HashSet<_> = trace.noise().map(|source| trace.stream_of(source).process).collect();
    if facts.ranks.is_some() && drawing.len() < 2 && trace.ranks.values().all(|&rank| rank == 0) {
        facts.doubts.push(
            "`--ranks` was given, and only one rank was seen; start several, or drop it".to_owned(),
        );
    }
    if facts.origins.is(Id::HASH_SEED, Origin::Unseeded) && facts.verdict().passes() {
        facts.untested.push(
            "an order of sets that the repeats shared by luck (set PYTHONHASHSEED)".to_owned(),
        );
    }
}

/// `wanted`, or a replacement for it if its output is blank.
fn usable_seed(
    evidence: &Evidence,
    wanted: Seed,
    taken: Seed,
    facts: &mut Facts,
) -> Step<Option<Seed>> {
    // Even, so that an odd and an even seed stay so.
    const STRIDE: u64 = 7918;
    let candidates = (0..).map(|step| Seed(wanted.0.wrapping_add(step * STRIDE)));
    let distinct = candidates.filter(|&seed| Seeds::try_from(vec![seed, taken]).is_ok());
    for seed in distinct.take(1 + RETRIES as usize) {
        if !evidence.trial(Spec::plain(seed))?.is_blank() {
            return Ok(Some(seed));
        }
    }
    facts.doubts.push(format!(
        "the output is a flat colour or NaN with seed {wanted} and {RETRIES} others; give inputs \
         that render a picture, and turn off any safety checker"
    ));
    Ok(None)
}
