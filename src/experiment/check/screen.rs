//! Tests unseeded draws without pinning them, where the plain repeats agree.
//!
//! Most such draws only name a file or pick a port. Two runs can also agree on a choice, or both
//! miss a rare event, so each is sent to the ends of its range before it is left loose.

use std::collections::BTreeSet;

use super::control::Control;
use super::perturb::{Attempt, ENDS, keys_of};
use crate::experiment::evidence::Step;
use crate::frames::FrameSet;
use crate::protocol::Pick;
use crate::trace::{Origin, Source, SourceKey, reseeded};
use crate::trial::{Subject, Trial};

/// What the screening of the loose draws showed.
#[derive(Clone, Default)]
pub struct Screen {
    /// The draws that were shown to move nothing. Empty if the unseeded ones must be pinned.
    pub cleared: BTreeSet<SourceKey>,
    /// The frames that moved under the control's seed, and under the other.
    pub moved: FrameSet,
    pub moved_with_other: FrameSet,
    /// The first pick that moved any frame.
    pub pick: Option<Pick>,
    /// Whether every trial could be made, and none began a stream or a draw of its own. Only then
    /// are the frames that stayed known to be free of these draws.
    pub is_complete: bool,
}

impl Screen {
    /// Screens the loose draws of a control that has no pins yet, if its plain renders are alike.
    pub fn run(control: &Control) -> Step<Self> {
        let plain = &control.plain;
        let trace = &plain.first().trace;
        let loose: Vec<_> = trace.noise().filter(|it| plain.is_loose(it)).collect();
        let is_regular =
            plain.draw_alike() && plain.repeats.iter().all(|it| it.draws_within(plain.first()));
        if loose.is_empty() || !plain.unsteady.is_empty() || !is_regular || plain.has_blank() {
            return Ok(Self::default());
        }
        // Where the seeds agree too, the same trials can clear every other draw.
        let has_fixed = !plain.origins.noise(trace, Origin::Fixed).is_empty();
        if control.seeds_agree()
            && control.design.screens_other_seed
            && !has_fixed
            && control.may_join_set_aside()
        {
            let noise = trace.noise().filter(|it| !plain.is_held_by_process(it));
            let all: Vec<_> = noise.chain(control.set_aside()).collect();
            if all.len() > loose.len() {
                let screen = Self::of(control, &all, Subject::Remaining)?;
                if !screen.cleared.is_empty() {
                    return Ok(screen);
                }
            }
        }
        Self::of(control, &loose, Subject::Loose)
    }

    /// Sends `sources` through their range, until every frame has moved or no pick is left.
    fn of(control: &Control, sources: &[&Source], subject: Subject) -> Step<Self> {
        let (plain, keys) = (&control.plain, keys_of(sources));
        let (first, other) = (plain.first(), plain.other);
        // The first seed has had two sets of values already, and the other only one.
        let uses_other_seed = control.design.screens_other_seed
            && first.draws_within(other)
            && other.draws_within(first);
        let base = if uses_other_seed { other } else { first };
        let mut screen = Self { is_complete: true, ..Self::default() };
        let mut trials = Vec::new();
        let mut picks = if sources.iter().any(|it| it.may_be_a_choice()) {
            ENDS.to_vec()
        } else if subject == Subject::Remaining {
            vec![Pick::Any]
        } else {
            // The repeat gave them other values already. It remains to do so with the other seed.
            if control.design.screens_other_seed {
                let again = control.evidence.trial(other.spec.repeated(1))?;
                screen.moved_with_other = control.moved_between(other, again)?;
            }
            Vec::new()
        };
        while let Some(&pick) = picks.get(trials.len()) {
            let Ok(trial) = control.try_values(base, &keys, subject, Attempt::first(pick))? else {
                return Ok(Self { is_complete: false, ..screen });
            };
            let moved = control.moved_between(base, trial)?;
            screen.pick = screen.pick.or((!moved.is_empty()).then_some(pick));
            // A single draw needs no search, so it matters little which seed showed it.
            if uses_other_seed && sources.len() > 1 {
                screen.moved_with_other |= &moved;
            } else {
                screen.moved |= &moved;
            }
            screen.is_complete &= trial.draws_within(base) && keeps_streams(control, base, trial);
            trials.push(trial);
            let is_settled =
                (&screen.moved | &screen.moved_with_other).len() == control.frame_count();
            if is_settled || (subject == Subject::Remaining && screen.pick.is_some()) {
                break;
            }
            if trials.len() == ENDS.len() {
                picks.extend(control.middle_picks(sources, &trials));
            }
        }
        if screen.is_complete && screen.moved.is_empty() && screen.moved_with_other.is_empty() {
            screen.cleared = keys;
        }
        Ok(screen)
    }
}

/// Whether no stream that seemed steady turns out to be seeded from a perturbed draw.
fn keeps_streams(control: &Control, base: &Trial, trial: &Trial) -> bool {
    let changed = reseeded(&base.trace, &trial.trace);
    let mut streams = trial.trace.noise().map(|source| source.key.stream);
    streams.all(|it| !changed.contains(&it) || control.plain.origins.is(it, Origin::Unseeded))
}
