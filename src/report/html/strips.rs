//! Film strips: the frames of each render, one render above the other, with heat maps.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use serde::Serialize;

use super::super::Run;
use super::super::text::counted;
use super::pictures::{self, SIDE};
use crate::baseline::{Earlier, KeptFrames, Shift};
use crate::frames::{Difference, FrameHash, FrameSet, Kind, draw, heat_map};
use crate::trial::Output;

const MOST_STRIPS: usize = 16;
const MOST_COLUMNS: usize = 48;

/// How many parts of a long output the bar above a strip tells apart.
const BAR_PARTS: usize = 500;

/// Strips that share their columns.
#[derive(Serialize)]
pub struct Film {
    title: &'static str,
    note: String,
    columns: Vec<usize>,
    total: usize,
    /// The width of a picture, at which sixteen still fit across the page.
    cell: usize,
    strips: Vec<Strip>,
}

#[derive(Serialize)]
struct Strip {
    label: String,
    note: String,
    /// The first and the length of each run of frames that differ.
    bar: Vec<[usize; 2]>,
    cells: Vec<Cell>,
    has_maps: bool,
}

#[derive(Serialize)]
struct Cell {
    frame: usize,
    /// None for a frame that this render lacks.
    hash: Option<String>,
    differs: bool,
    picture: Option<String>,
    map: Option<String>,
}

/// A strip before its columns are chosen.
struct Reel<'a> {
    label: String,
    hashes: &'a [FrameHash],
    /// The trial whose pictures it shows. A baseline borrows those of the frames that are unchanged.
    trial: usize,
    kept: Option<&'a FrameSet>,
    against: Option<(Counterpart<'a>, &'a FrameSet)>,
}

#[derive(Clone, Copy)]
enum Counterpart<'a> {
    Trial(usize),
    Baseline(&'a [FrameHash]),
}

/// Pictures that cannot be read any more are left out: the hashes and the marks remain.
pub fn films(run: &Run, budget: usize) -> Vec<Film> {
    let changes = run.report.gate.iter().flat_map(|gate| &gate.changes);
    let shifts = changes.flat_map(|it| &it.renders).filter(|shift| shift.drift.is_some());
    let against_baseline: Vec<_> = shifts.filter_map(|it| of_shift(run, it)).flatten().collect();
    let trials = of_trials(run);
    let left_out = run.report.trials.len() - trials.len();

    let rows: usize = against_baseline
        .iter()
        .chain(&trials)
        .map(|it| 1 + usize::from(it.differs().next().is_some()))
        .sum();
    let allowance = pictures::allowance(run.report.frame_shape.unwrap_or([SIDE; 3]));
    let columns = (budget / allowance / rows.max(1)).min(MOST_COLUMNS);
    let films = [("Against the baseline", against_baseline, 0), ("Renders", trials, left_out)];
    let film = |(title, reels, left_out): (_, Vec<Reel>, usize)| {
        let total = reels.iter().map(|reel| reel.hashes.len()).max().filter(|&it| it > 0)?;
        let columns = choose(&reels, total, columns);
        let mut notes = Vec::new();
        if columns.len() < total {
            let shown = columns.len();
            notes.push(format!(
                "{shown} of {total} frames are shown; each bar marks all that differ."
            ));
        }
        notes.extend((left_out > 0).then(|| format!("Left out: {}.", counted(left_out, "render"))));
        let strips = reels.iter().map(|reel| reel.show(run, &columns, total, allowance)).collect();
        Some(Film {
            title,
            note: notes.join(" "),
            columns: columns.iter().collect(),
            total,
            cell: (848 / columns.len().max(1)).clamp(53, 104) - 2,
            strips,
        })
    };
    films.into_iter().filter_map(film).collect()
}

fn of_shift<'a>(run: &Run, shift: &'a Shift) -> Option<[Reel<'a>; 2]> {
    let (seed, trial) = (shift.seed, run.plain_trial(shift.seed)?);
    let label = format!("seed {seed}, baseline");
    let before =
        Reel { label, hashes: &shift.before, trial, kept: Some(&shift.changed), against: None };
    let against = Some((Counterpart::Baseline(&shift.before), &shift.changed));
    Some([
        before,
        Reel {
            label: format!("seed {seed}, now"),
            hashes: &shift.after,
            trial,
            kept: None,
            against,
        },
    ])
}

/// Where there are too many, the first three and then those in which something differs.
fn of_trials(run: &Run) -> Vec<Reel<'_>> {
    let reels = (1..).zip(&run.report.trials).map(|(number, trial)| Reel {
        label: format!("{number}. {}", trial.description),
        hashes: &trial.frames,
        trial: number,
        kept: None,
        against: trial.against.map(|other| (Counterpart::Trial(other), &trial.differs)),
    });
    let mut reels: Vec<_> = reels.collect();
    reels.sort_by_key(|reel| (reel.trial > 3, reel.differs().next().is_none()));
    reels.truncate(MOST_STRIPS);
    reels.sort_by_key(|reel| reel.trial);
    reels
}

/// The first frame, the first that differs in each strip, and then others, half of them differing.
fn choose(reels: &[Reel], total: usize, most: usize) -> FrameSet {
    let spread = |count: usize, among: usize| {
        (0..count.min(among)).map(move |it| it * among / count.min(among))
    };
    let differing = Vec::from_iter(BTreeSet::from_iter(reels.iter().flat_map(Reel::differs)));
    let some_differing = spread(most / 2, differing.len()).map(|it| differing[it]);
    let firsts = reels.iter().filter_map(|reel| reel.differs().next());
    let mut chosen = BTreeSet::new();
    for frame in [0].into_iter().chain(firsts).chain(some_differing) {
        chosen.extend((chosen.len() < most).then_some(frame));
    }
    let rest: Vec<_> = (0..total).filter(|frame| !chosen.contains(frame)).collect();
    let others = spread(most - chosen.len(), rest.len()).map(|it| rest[it]);
    chosen.iter().copied().chain(others).collect()
}

impl Reel<'_> {
    fn differs(&self) -> impl Iterator<Item = usize> {
        self.against.iter().flat_map(|against| against.1.iter())
    }

    fn show(&self, run: &Run, columns: &FrameSet, total: usize, allowance: usize) -> Strip {
        let differing = &self.differs().collect::<FrameSet>() & columns;
        let mut maps = self.maps(run, &differing, allowance).unwrap_or_default();
        let has_maps = !maps.is_empty();
        let frames: Vec<_> = columns.iter().collect();
        let pictures: Vec<_> =
            frames.par_iter().map(|&it| self.picture(run, it, allowance)).collect();
        let cell = |(frame, picture)| Cell {
            frame,
            hash: self.hashes.get(frame).map(|hash: &FrameHash| format!("{hash:.6}")),
            differs: differing.contains(frame),
            picture,
            map: maps.remove(&frame),
        };
        let cells = frames.into_iter().zip(pictures).map(cell).collect();

        let grain = total.div_ceil(BAR_PARTS);
        let parts: FrameSet = self.differs().map(|frame| frame / grain).collect();
        let bar =
            parts.ranges().into_iter().map(|[a, b]| [a * grain, (b + 1 - a) * grain]).collect();
        Strip { label: self.label.clone(), note: self.note(total), bar, cells, has_maps }
    }

    fn note(&self, total: usize) -> String {
        let other = match self.against {
            None => return String::new(),
            Some((Counterpart::Trial(number), _)) => format!("render {number}"),
            Some((Counterpart::Baseline(_), _)) => "the baseline".to_owned(),
        };
        match self.differs().collect::<FrameSet>() {
            _ if self.hashes.is_empty() => "the renderer failed".to_owned(),
            frames if frames.is_empty() => format!("same as {other}"),
            frames => format!("differs from {other} in {}", frames.among(total)),
        }
    }

    fn picture(&self, run: &Run, frame: usize, allowance: usize) -> Option<String> {
        let (hash, folder) = (*self.hashes.get(frame)?, run.dir.trial(self.trial));
        let picture = if self.kept.is_some_and(|changed| changed.contains(frame)) {
            let kept = KeptFrames(run.dir.earlier_frames()).get(hash);
            draw(&kept.filter(|it| it.form.kind != Kind::Tensor)?, Output::extent(&folder).ok()?)
        } else {
            image::open(Output::picture(&folder, frame)).ok()?.into_rgb8()
        };
        pictures::address(picture, allowance)
    }

    fn maps(
        &self,
        run: &Run,
        frames: &FrameSet,
        allowance: usize,
    ) -> Option<HashMap<usize, String>> {
        let kept = KeptFrames(run.dir.earlier_frames());
        let earlier = match self.against.filter(|_| !frames.is_empty())?.0 {
            Counterpart::Trial(number) => {
                Earlier::Rendered(Output::open(&run.dir.trial(number)).ok()?)
            }
            Counterpart::Baseline(hashes) => Earlier::Kept(&kept, hashes),
        };
        let later = Output::open(&run.dir.trial(self.trial)).ok()?;
        let maps = earlier.map_pairs(&later, frames, |frame, a, b| {
            let map = Difference::between(a, b).map(|_| heat_map(a, b, [1, SIDE]));
            Ok(map.and_then(|map| Some((frame, pictures::address(map, allowance)?))))
        });
        Some(maps.ok()?.into_iter().flatten().collect())
    }
}
