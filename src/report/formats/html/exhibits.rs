//! Single frames at a larger size: sounds with their players, and the pairs that `diff` found to differ.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::RgbImage;
use itertools::Itertools;
use minijinja::{Value, context};

use super::address_within;
use crate::base::Result;
use crate::experiment::KeptFrames;
use crate::frames::{
    Comparison, Difference, Extent, Frame, FrameHash, FrameKind, FrameSet, Sound, draw, heat_map,
};
use crate::report::compare::CompareReport;
use crate::report::stored::Run;
use crate::trial::{Output, RunDir};

/// An excerpt takes up to half a megabyte of a page.
const MOST_SOUNDS: usize = 4;
const MOST_PAIRS: usize = 6;
const SIDE: usize = 512;
const PICTURE_BYTES: usize = 150_000;

/// How long before their first difference the excerpts of two sounds begin.
const LEAD_SECONDS: f64 = 1.0;

fn exhibit(label: String, picture: RgbImage, wav: Option<Vec<u8>>) -> Value {
    let sound = wav.map(|wav| format!("data:audio/wav;base64,{}", STANDARD.encode(wav)));
    context!(label, picture => address_within(picture, SIDE, PICTURE_BYTES), sound)
}

fn of_frame(label: String, frame: &Frame, from_second: f64) -> Value {
    let wav = Sound::of(frame).map(|it| it.excerpt(from_second));
    exhibit(label, draw(frame, Extent::in_frame(frame)), wav)
}

/// The last frame of a render, at `place` among its own, if that is a sound.
fn of_trial(label: String, dir: &RunDir, trial: usize, place: usize) -> Option<Value> {
    let output = Output::open(&dir.trial(trial)).ok().filter(Output::may_have_sound)?;
    let show =
        |_, frame: &Frame| Ok(frame.form.is_sound().then(|| of_frame(label.clone(), frame, 0.0)));
    output.map(&FrameSet::from_iter([place]), show).ok()?.pop()?
}

fn sounds(items: impl Iterator<Item = Value>) -> Value {
    let items = items.take(MOST_SOUNDS).collect_vec();
    Value::from_iter((!items.is_empty()).then(|| context!(title => "Sound", items)))
}

/// The baseline's sound if that has changed, and each other sound that a plain render has.
pub fn of_check(run: &Run) -> Value {
    let kept = |label, hash: &FrameHash| {
        let frame =
            KeptFrames(run.dir.earlier_frames()).get(*hash).filter(|it| it.form.is_sound())?;
        Some(of_frame(label, &frame, 0.0))
    };
    let changes = run.report.changes().into_iter().flat_map(|it| &it.renders);
    let earlier =
        changes.filter_map(|it| kept(format!("seed {}, baseline", it.seed), it.before.last()?));
    let plain =
        (1..).zip(&run.report.trials).filter(|it| it.1.plain).unique_by(|it| it.1.frames.last());
    let now = plain.filter_map(|(number, trial)| {
        of_trial(trial.description.clone(), &run.dir, number, trial.frames.len().checked_sub(1)?)
    });
    sounds(earlier.chain(now))
}

pub fn of_comparison(report: &CompareReport, dir: &RunDir) -> Value {
    let sides = report.comparisons.iter().flat_map(|it| [&it.reference, &it.other]);
    sounds(sides.unique_by(|it| it.frames.last()).filter_map(|it| {
        of_trial(format!("{}, seed {}", it.label, it.seed), dir, it.trial, *it.places.last()?)
    }))
}

/// The first sounds and the first pictures that differ, each beside its counterpart and a map.
pub fn of_diff(Comparison { a, b, mismatches, .. }: &Comparison) -> Result<Value> {
    let Some((one, other)) = a.input.as_ref().zip(b.input.as_ref()) else {
        return Ok(Value::from(()));
    };
    let can_show = |&(ours, theirs): &(usize, usize)| {
        let [ours, theirs] = [&a.entries()[ours], &b.entries()[theirs]];
        ours.hash != theirs.hash
            && [ours, theirs].iter().all(|it| it.form.kind != FrameKind::Tensor)
    };
    let pairs = mismatches.iter().filter_map(|it| it.a.zip(it.b)).filter(can_show);
    let (sounds, pictures): (Vec<_>, Vec<_>) =
        pairs.partition(|it| a.entries()[it.0].form.is_sound());
    let pairs = pictures
        .into_iter()
        .take(MOST_PAIRS)
        .chain(sounds.into_iter().take(MOST_SOUNDS / 2))
        .collect_vec();
    let groups = one.map_pairs(other, &pairs, |place, ours, theirs| {
        let change = Sound::of(ours).zip(Sound::of(theirs)).map(|(a, b)| a.change_to(b));
        let start = change.map_or(0.0, |it| (it.from_second - LEAD_SECONDS).max(0.0));
        let from =
            if change.is_some() { format!(", played from {start:.1} s") } else { String::new() };
        let (at_a, at_b) = pairs[place];
        let mut items = vec![
            of_frame(format!("A: {}{from}", a.entries()[at_a].label), ours, start),
            of_frame(format!("B: {}{from}", b.entries()[at_b].label), theirs, start),
        ];
        if change.is_some() || Difference::between(ours, theirs).is_some() {
            items.push(exhibit(
                "where they differ".to_owned(),
                heat_map(ours, theirs, [1, SIDE]),
                None,
            ));
        }
        let title = change.map_or_else(|| format!("Frame {at_a}"), |_| "Sound".to_owned());
        Ok(context!(title, items))
    });
    groups.map(Value::from)
}
