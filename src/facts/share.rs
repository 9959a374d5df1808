//! Weighs the seed against the noise that is the same for every seed, and against a mere echo of it.

use itertools::Itertools;

use super::{Effect, ShareDistances, Topic};
use crate::frames::{Distance, FrameSet};
use crate::trace::Origin;

/// Below this share, fixed noise outweighs the seed.
pub const LEAST_SHARE: f64 = 0.5;
/// The same for a single frame, whose share is less certain than that of the whole output.
const LEAST_SHARE_OF_A_FRAME: f64 = 0.25;
/// Fixed noise is a mark, such as a watermark or a dither, if it moves a frame by no more than this
/// part of what the seed moves frames by.
const MOST_SIZE_OF_A_MARK: f64 = 0.25;
/// A change may be a caption if it lies in less than this share of the values, and stands out there.
const MOST_SPREAD_OF_A_CAPTION: f64 = 0.125;
const LEAST_CONTRAST_OF_A_CAPTION: f64 = 0.1;

/// Whether a change between two seeds looks like the seed itself, written into the frame.
pub fn may_be_an_echo(change: Distance) -> bool {
    let is_same_text = change.spread == 0.0 && change.largest > 0.0;
    let is_caption =
        change.spread < MOST_SPREAD_OF_A_CAPTION && change.largest >= LEAST_CONTRAST_OF_A_CAPTION;
    is_same_text || is_caption
}

/// How far the seed moves each frame.
pub struct SeedSizes {
    /// Between the two seeds.
    pub between: Vec<Distance>,
    /// The furthest that other values of the seeded draws moved it.
    by_draws: Vec<f64>,
}

/// What fixed noise does beside the seed.
#[derive(Default)]
pub struct Weighing {
    /// None if the seed moves nothing.
    pub share: Option<f64>,
    /// The frames in which it is only a mark.
    pub marked: FrameSet,
    /// The frames in which it outweighs the seed.
    pub outweighed: FrameSet,
}

impl SeedSizes {
    pub fn of(effects: &[&Effect], frame_count: usize) -> Self {
        let furthest = |topic: Topic, frame: usize| {
            let of_topic = effects.iter().filter(|effect| effect.topic == topic);
            Distance::worst(of_topic.map(|effect| effect.size_of(frame)))
        };
        let seeded = Topic::Draws(Origin::Seeded);
        Self {
            between: (0..frame_count).map(|frame| furthest(Topic::Seed, frame)).collect(),
            by_draws: (0..frame_count).map(|frame| furthest(seeded, frame).rms).collect(),
        }
    }

    /// The largest change that counts as a mark. It is 0 where the seed moves nothing but an echo.
    pub fn largest_mark(&self) -> f64 {
        let sizes = self.between.iter().zip(&self.by_draws).map(|(&between, &by_draws)| {
            if may_be_an_echo(between) { by_draws } else { between.rms.max(by_draws) }
        });
        let moved = sizes.filter(|&size| size > 0.0).collect_vec();
        MOST_SIZE_OF_A_MARK * moved.iter().sum::<f64>() / moved.len().max(1) as f64
    }

    /// The squares of what the seed does to `frame`, and of what changing everything does.
    fn squares(&self, distances: &ShareDistances, frame: usize) -> (f64, f64) {
        let between = self.between[frame].rms.powi(2);
        let by_draws = self.by_draws[frame].powi(2);
        // The two seeds have agreed on a choice by luck, and other values tell what a seed can do.
        if by_draws > 4.0 * between {
            return (by_draws, by_draws + distances.fixed.size_of(frame).rms.powi(2));
        }
        let squares =
            distances.everything.iter().map(|all| all.get(frame).map_or(0.0, |one| one.rms));
        let sum: f64 = squares.map(|rms| rms.powi(2)).sum();
        (between, sum / distances.everything.len() as f64)
    }

    /// `fixed` are all the effects of fixed draws, among which are those of `shares`.
    pub fn weigh(&self, shares: &[&ShareDistances], fixed: &[&Effect]) -> Weighing {
        let frames = || 0..self.between.len();
        let largest_mark = self.largest_mark();
        let is_marked = |&frame: &usize| {
            let moving = fixed.iter().filter(|effect| effect.moved.contains(frame));
            let largest = moving.map(|effect| effect.size_of(frame).rms).reduce(f64::max);
            largest.is_some_and(|size| size < largest_mark)
        };
        let mut weighing =
            Weighing { marked: frames().filter(is_marked).collect(), ..Weighing::default() };
        for distances in shares {
            let squares = frames().map(|frame| self.squares(distances, frame)).collect_vec();
            let seed: f64 = squares.iter().map(|&(seed, _)| seed).sum();
            let everything: f64 = squares.iter().map(|&(_, everything)| everything).sum();
            let share = if everything > 0.0 { (seed / everything).min(1.0) } else { 1.0 };
            let is_outweighed = |&frame: &usize| {
                let Some(&(seed, everything)) = squares.get(frame) else { return false };
                let is_slight = seed < LEAST_SHARE_OF_A_FRAME * everything;
                share < LEAST_SHARE || (is_slight && !weighing.marked.contains(frame))
            };
            let outweighed = distances.fixed.moved.iter().filter(is_outweighed).collect();
            weighing.outweighed |= &outweighed;
            weighing.share = Some(weighing.share.map_or(share, |least| least.min(share)));
        }
        weighing
    }
}
