//! Film strips: the frames of each render, one render above the other, with heat maps.

use std::collections::HashMap;

use itertools::Itertools;
use minijinja::{Value, context};
use rayon::prelude::*;

use super::{SIDE, address, allowance};
use crate::base::counted;
use crate::experiment::{Earlier, KeptFrames};
use crate::frames::{Difference, FrameHash, FrameKind, FrameSet, draw, heat_map};
use crate::judge::RenderChange;
use crate::report::compare::{CompareReport, Shown};
use crate::report::stored::Run;
use crate::trial::{Output, RunDir};

const MOST_STRIPS: usize = 16;
const MOST_COLUMNS: usize = 48;

/// How many parts of a long output the bar above a strip tells apart.
const BAR_PARTS: usize = 500;

/// How many of the first trials always have a strip.
const FIRST_TRIALS: usize = 3;

/// The frames of one render.
struct Strip<'a> {
    label: String,
    hashes: &'a [FrameHash],
    /// The trial whose pictures it shows. A baseline borrows those of the frames that are unchanged.
    trial: usize,
    /// The place of each frame among that trial's, unless they are all there and in order.
    places: Option<&'a [usize]>,
    /// For a baseline, the frames that have changed, and whose pictures come from its own.
    kept: Option<&'a FrameSet>,
    /// What it is compared with, and the frames that differ from that.
    against: Option<(Counterpart<'a>, FrameSet)>,
}

#[derive(Clone, Copy)]
enum Counterpart<'a> {
    Trial(usize),
    Baseline(&'a [FrameHash]),
    Side(&'a Shown),
}

/// The films, each of which is strips that share their columns. Pictures that cannot be read any
/// more are left out: the hashes and the marks remain.
pub fn films(run: &Run, budget: usize) -> Value {
    let changes = run.report.changes().into_iter().flat_map(|it| &it.renders);
    let drifted = changes.filter(|change| change.drift.is_some());
    let against_baseline = drifted.filter_map(|it| of_change(run, it)).flatten().collect_vec();
    let trials = of_trials(run);
    let left_out = run.report.trials.len() - trials.len();

    let films = vec![
        ("Against the baseline".into(), against_baseline, 0),
        ("Renders".into(), trials, left_out),
    ];
    show_films(films, &run.dir, run.report.frame_shape, &run.report.sounds, budget)
}

/// A film for each side after the first, or for each item. Those that differ come first.
pub fn of_comparison(report: &CompareReport, dir: &RunDir, budget: usize) -> Value {
    let pairs = report.comparisons.iter().sorted_by_key(|it| it.contrast.changed.is_empty());
    let films = pairs.take(MOST_STRIPS / 2).map(|pair| {
        let title =
            pair.item.map_or_else(|| pair.other.label.clone(), |item| format!("Item {item}"));
        let against = |it: &Shown| {
            let has_changed = |&frame: &usize| pair.contrast.changed.contains(frame);
            let differing = FrameSet::differing(&pair.reference.frames, &it.frames).into_iter();
            (Counterpart::Side(&pair.reference), differing.filter(has_changed).collect())
        };
        let label = |it: &Shown| format!("{}, seed {}", it.label, it.seed);
        let mut strips = vec![
            Strip::of_side(label(&pair.reference), &pair.reference, None),
            Strip::of_side(label(&pair.other), &pair.other, Some(against(&pair.other))),
        ];
        let lent = format!("{}, given the noise of {}", pair.other.label, pair.reference.label);
        strips
            .extend(pair.with_loan.as_ref().map(|it| Strip::of_side(lent, it, Some(against(it)))));
        (title, strips, 0)
    });
    let sounds =
        report.comparisons.first().map(|pair| pair.other.sounds.clone()).unwrap_or_default();
    show_films(films.collect(), dir, report.frame_shape, &sounds, budget)
}

/// Each film is a title, its strips, and how many renders it leaves out.
fn show_films(
    films: Vec<(String, Vec<Strip>, usize)>,
    dir: &RunDir,
    frame_shape: Option<[usize; 3]>,
    sounds: &FrameSet,
    budget: usize,
) -> Value {
    let all = || films.iter().flat_map(|film| &film.1);
    let rows = all().count() + all().filter(|it| it.differs().next().is_some()).count();
    let allowance = allowance(frame_shape.unwrap_or([SIDE; 3]));
    let columns = (budget / allowance / rows.max(1)).min(MOST_COLUMNS);
    let film = |(title, strips, left_out): (String, Vec<Strip>, usize)| {
        let total = strips.iter().map(|strip| strip.hashes.len()).max().filter(|&it| it > 0)?;
        let columns = choose_columns(&strips, total, columns);
        let (shown, mut notes) = (columns.len(), Vec::new());
        if shown < total {
            notes.push(format!(
                "{shown} of {total} frames are shown; each bar marks all that differ."
            ));
        }
        notes.extend((left_out > 0).then(|| format!("Left out: {}.", counted(left_out, "render"))));
        let strips = Value::from_iter(
            strips.iter().map(|it| it.show(dir, &columns, total, sounds, allowance)),
        );
        // The width of a picture, at which sixteen still fit across the page.
        let cell = (848 / shown.max(1)).clamp(53, 104) - 2;
        Some(context!(title, note => notes.join(" "), columns, total, cell, strips))
    };
    films.into_iter().filter_map(film).collect()
}

/// The baseline's strip for one seed, and the present one.
fn of_change<'a>(run: &Run, change: &'a RenderChange) -> Option<[Strip<'a>; 2]> {
    let RenderChange { seed, before, after, changed, .. } = change;
    let trial = run.plain_trial(*seed)?;
    let label = |when| format!("seed {seed}, {when}");
    let (kept, against) = (Some(changed), Some((Counterpart::Baseline(before), changed.clone())));
    Some([
        Strip {
            label: label("baseline"),
            hashes: before,
            trial,
            places: None,
            kept,
            against: None,
        },
        Strip { label: label("now"), hashes: after, trial, places: None, kept: None, against },
    ])
}

/// A strip for each trial that fits: the first few, and then those in which something differs.
fn of_trials(run: &Run) -> Vec<Strip<'_>> {
    let strips = (1..).zip(&run.report.trials).map(|(number, trial)| Strip {
        label: format!("{number}. {}", trial.description),
        hashes: &trial.frames,
        trial: number,
        places: None,
        kept: None,
        against: trial.against.map(|other| (Counterpart::Trial(other), trial.differs.clone())),
    });
    let strips =
        strips.sorted_by_key(|it| (it.trial > FIRST_TRIALS, it.differs().next().is_none()));
    strips.take(MOST_STRIPS).sorted_by_key(|strip| strip.trial).collect()
}

/// The first frame, the first that differs in each strip, and then others, half of them differing.
fn choose_columns(strips: &[Strip], total: usize, most: usize) -> Vec<usize> {
    let evenly = |count: usize, among: Vec<usize>| {
        let count = count.min(among.len());
        (0..count).map(move |it| among[it * among.len() / count])
    };
    let differing = strips.iter().flat_map(Strip::differs).sorted().dedup().collect();
    let firsts = strips.iter().filter_map(|strip| strip.differs().next());
    let wanted = [0].into_iter().chain(firsts).chain(evenly(most / 2, differing));
    let chosen = wanted.unique().take(most).collect_vec();
    let rest = (0..total).filter(|frame| !chosen.contains(frame)).collect();
    evenly(most - chosen.len(), rest).chain(chosen).sorted().collect()
}

impl<'a> Strip<'a> {
    fn of_side(
        label: String,
        side: &'a Shown,
        against: Option<(Counterpart<'a>, FrameSet)>,
    ) -> Self {
        let (hashes, places) = (&side.frames, Some(&side.places[..]));
        Self { label, hashes, trial: side.trial, places, kept: None, against }
    }

    fn differs(&self) -> impl Iterator<Item = usize> {
        self.against.iter().flat_map(|against| against.1.iter())
    }

    fn show(
        &self,
        dir: &RunDir,
        columns: &[usize],
        total: usize,
        sounds: &FrameSet,
        allowance: usize,
    ) -> Value {
        let differing: FrameSet = self.differs().filter(|it| columns.contains(it)).collect();
        let maps = self.heat_maps(dir, &differing, allowance).unwrap_or_default();
        let pictures = self.own_pictures(dir, columns, allowance).unwrap_or_default();
        let cell = |&frame: &usize| {
            let hash = self.hashes.get(frame).map(|hash| format!("{hash:.6}"));
            let picture = match self.kept.filter(|changed| changed.contains(frame)) {
                Some(_) => self.kept_picture(dir, frame, allowance),
                None => self.place_of(frame).and_then(|place| pictures.get(&place).cloned()),
            };
            let map = maps.get(&frame);
            context!(frame, hash, differs => differing.contains(frame), picture, map)
        };
        let cells: Vec<_> = columns.par_iter().map(cell).collect();

        // The bar has the first and the length of each run of frames that differ.
        let grain = total.div_ceil(BAR_PARTS);
        let parts = self.differs().map(|frame| frame / grain).collect::<FrameSet>().ranges();
        let bar = Value::from_iter(parts.iter().map(|[a, b]| [a * grain, (b + 1 - a) * grain]));
        let (label, note) = (&self.label, self.note(total, sounds));
        context!(label, note, bar, cells, has_maps => !maps.is_empty())
    }

    fn note(&self, total: usize, sounds: &FrameSet) -> String {
        let other = match &self.against {
            None => return String::new(),
            Some((Counterpart::Trial(number), _)) => format!("render {number}"),
            Some((Counterpart::Baseline(_), _)) => "the baseline".to_owned(),
            Some((Counterpart::Side(side), _)) => side.label.clone(),
        };
        match self.differs().collect::<FrameSet>() {
            _ if self.hashes.is_empty() => "the renderer failed".to_owned(),
            frames if frames.is_empty() => format!("same as {other}"),
            frames => format!("differs from {other} in {}", frames.among_with(total, sounds)),
        }
    }

    /// The place of a frame among those of its trial.
    fn place_of(&self, frame: usize) -> Option<usize> {
        self.hashes.get(frame)?;
        self.places.map_or(Some(frame), |places| places.get(frame).copied())
    }

    /// The pictures of the frames in these `columns`, by their places. A tensor that is no picture has none.
    fn own_pictures(
        &self,
        dir: &RunDir,
        columns: &[usize],
        allowance: usize,
    ) -> Option<HashMap<usize, String>> {
        let output = Output::open(&dir.trial(self.trial)).ok()?;
        let places = columns.iter().filter_map(|&frame| self.place_of(frame)).collect();
        let pictures = output.map(&places, |place, frame| {
            let picture = (frame.form.kind != FrameKind::Tensor).then(|| output.draw(frame));
            Ok(picture.and_then(|picture| Some((place, address(picture, allowance)?))))
        });
        Some(pictures.ok()?.into_iter().flatten().collect())
    }

    /// The picture of a frame as the baseline has it.
    fn kept_picture(&self, dir: &RunDir, frame: usize, allowance: usize) -> Option<String> {
        let kept = KeptFrames(dir.earlier_frames()).get(*self.hashes.get(frame)?);
        let kept = kept.filter(|kept| kept.form.kind != FrameKind::Tensor)?;
        address(draw(&kept, Output::extent(&dir.trial(self.trial)).ok()?), allowance)
    }

    fn heat_maps(
        &self,
        dir: &RunDir,
        frames: &FrameSet,
        allowance: usize,
    ) -> Option<HashMap<usize, String>> {
        let kept = KeptFrames(dir.earlier_frames());
        let open = |trial, places: Option<&[usize]>| {
            let mut output = Output::open(&dir.trial(trial)).ok()?;
            let is_in_range = places.into_iter().flatten().all(|&place| place < output.len());
            output.places = places.map(<[usize]>::to_vec);
            is_in_range.then_some(output)
        };
        let earlier = match self.against.as_ref().filter(|_| !frames.is_empty())?.0 {
            Counterpart::Trial(number) => Earlier::Rendered(open(number, None)?),
            Counterpart::Side(side) => Earlier::Rendered(open(side.trial, Some(&side.places))?),
            Counterpart::Baseline(hashes) => Earlier::Kept(&kept, hashes),
        };
        let later = open(self.trial, self.places)?;
        let maps = earlier.map_pairs(&later, frames, |frame, a, b| {
            let map = Difference::between(a, b).map(|_| heat_map(a, b, [1, SIDE]));
            Ok(map.and_then(|map| Some((frame, address(map, allowance)?))))
        });
        Some(maps.ok()?.into_iter().flatten().collect())
    }
}
