//! Tests the draws that repeat: whether the seeded ones reach a frame that the two seeds agree on, and
//! how much the fixed ones do beside the seed.

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::minimise::minimise;
use super::unseeded::IsNew;
use super::vary::{Outcome, Until, Variation, moved_in};
use super::{nodes, weights};
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Factor, Note, ShareDistances};
use crate::frames::{Distance, FrameSet};
use crate::trace::{Origin, Source, reseeded};
use crate::trial::{Level, Spec, Subject};

/// A share in this range is measured with a second set of values. Real pictures vary from pair to pair.
const NEAR_THE_BOUND: std::ops::Range<f64> = 0.35..0.65;

/// Tests those of the control's steady sources that are new.
pub fn test<'e>(lab: &mut Lab<'e>, control: &Control<'e>, is_new: IsNew) -> Step<()> {
    // Its frames move by themselves, and no control could be had.
    if !control.unsteady.is_empty() && control.noise == Distance::default() {
        return Ok(());
    }
    let mut test = SteadyTest { lab, control: control.clone(), is_new, has_varied_seeded: false };
    if test.clear_all_at_once()? {
        return Ok(());
    }
    test.vary_seeded_where_needed()?;
    let noise = test.new_sources(Origin::Fixed).filter(|source| source.is_noise()).collect_vec();
    let still = test.still_frames();
    let noise = nodes::without_unvaried(test.lab, &test.control, noise, &still)?;
    test.weigh_fixed(&noise)?;
    let set_aside = test.set_aside();
    let noise = weights::noise_among(test.lab, &test.control, &set_aside)?;
    test.weigh_fixed(&noise)?;
    test.vary_seeded_before_failing()
}

struct SteadyTest<'t, 'e> {
    lab: &'t mut Lab<'e>,
    control: Control<'e>,
    is_new: IsNew<'t>,
    /// Whether every seeded draw has had other values, in all the frames that need it.
    has_varied_seeded: bool,
}

impl<'e> SteadyTest<'_, 'e> {
    fn new_sources(&self, origin: Origin) -> impl Iterator<Item = &'e Source> {
        self.control.sources(origin).filter(|source| (self.is_new)(source))
    }

    fn seeded(&self) -> Vec<&'e Source> {
        self.new_sources(Origin::Seeded).filter(|source| source.needs_own_trial()).collect()
    }

    /// The fixed draws that are not taken for noise. A hash seed that the user has set is not varied.
    fn set_aside(&self) -> Vec<&'e Source> {
        let is_draw = |source: &&Source| Factor::of(source) != Factor::HashSeed;
        self.new_sources(Origin::Fixed)
            .filter(is_draw)
            .filter(|source| {
                !source.is_noise() && !self.control.reference.trace.is_a_constant(source)
            })
            .collect()
    }

    fn has_fixed_noise(&self) -> bool {
        self.new_sources(Origin::Fixed).any(Source::is_noise)
    }

    /// The frames that the seed is not known to move.
    fn still_frames(&self) -> FrameSet {
        &self.control.all_frames() - &self.lab.facts().frames.with_seed
    }

    /// Where the seeds agree and nothing is expected to matter, one trial can clear every draw.
    fn clear_all_at_once(&mut self) -> Step<bool> {
        let (seeded, set_aside) = (self.seeded(), self.set_aside());
        let takes_a_load = set_aside.iter().any(|source| self.lab.evidence.is_drawn_once(source));
        let is_worth_it = !seeded.is_empty() && !set_aside.is_empty() && !takes_a_load;
        let frames = self.lab.facts().frames;
        if !is_worth_it || self.has_fixed_noise() || !frames.with_seed.is_empty() || frames.vary() {
            return Ok(false);
        }
        let all = [seeded, set_aside].concat();
        let variation = Variation::mixed(&all, Subject::Remaining);
        let levels = Control::usual_levels(&all);
        let outcomes = self.control.vary(self.lab, &variation, &levels, Until::AnyMoved)?;
        let is_clear = !outcomes.iter().any(|outcome| outcome.effect.moves_anything());
        if is_clear {
            require_no_kept_result(self.lab, &outcomes, &self.control.all_frames())?;
        }
        Ok(is_clear)
    }

    /// Two seeds can agree on a choice by luck. That matters if they agree on everything, or if the
    /// choice may open a branch or seed a generator that would then seem fixed.
    fn vary_seeded_where_needed(&mut self) -> Step<()> {
        let frames = self.lab.facts().frames;
        let (seeded, still) = (self.seeded(), self.still_frames());
        if frames.with_seed.is_empty() {
            let outcomes = self.vary_seeded(seeded, Until::AllMoved(&still))?;
            self.has_varied_seeded = true;
            if moved_in(&outcomes).is_empty() && !self.has_fixed_noise() && !frames.vary() {
                require_no_kept_result(self.lab, &outcomes, &still)?;
            }
            return Ok(());
        }
        let trace = &self.control.reference.trace;
        let choices = seeded.iter().copied().filter(|source| source.can_be_picked()).collect_vec();
        let may_be_seeded_by_a_choice = |fixed: &Source| {
            let position = trace.stream_of(fixed).position;
            fixed.is_noise() && choices.iter().any(|choice| choice.position < position)
        };
        // A first frame and a sound track are usually given.
        let is_given = |frame| frame == 0 || is_sound(&self.control, frame);
        if !frames.seed_effect.is_visible() {
            self.vary_seeded(seeded, Until::Exhausted)?;
            self.has_varied_seeded = true;
        } else if self.lab.design.thorough
            || self.new_sources(Origin::Fixed).any(may_be_seeded_by_a_choice)
        {
            self.vary_seeded(choices, Until::Exhausted)?;
        } else if !still.iter().all(is_given) && !frames.vary() {
            self.vary_seeded(choices, Until::AllMoved(&still))?;
        }
        Ok(())
    }

    /// A frame fails for not moving with the seed only once the seeded draws have had other values.
    fn vary_seeded_before_failing(&mut self) -> Step<()> {
        let frames = self.lab.facts().frames;
        let at_stake = frames.ignoring(&(&frames.with_fixed | &frames.with_unseeded));
        // Noise that is kept from a first call cannot show in a later one which draws it is seeded from.
        let is_kept = |source: &Source| {
            source.is_noise() && source.call > 0 && self.lab.evidence.is_drawn_once(source)
        };
        let may_hide_its_seed = self.lab.evidence.is_warm()
            && self.new_sources(Origin::Fixed).any(is_kept)
            && !self.seeded().is_empty();
        if !at_stake.is_empty() && may_hide_its_seed {
            return Err(Need::Afresh);
        }
        if !at_stake.is_empty() && !self.has_varied_seeded {
            self.vary_seeded(
                self.new_sources(Origin::Seeded).collect(),
                Until::AllMoved(&at_stake),
            )?;
            self.has_varied_seeded = true;
        }
        Ok(())
    }

    /// Varies `sources`, and then the draws of any stream that they turn out to seed.
    fn vary_seeded(
        &mut self,
        mut sources: Vec<&'e Source>,
        until: Until,
    ) -> Step<Vec<Outcome<'e>>> {
        let trace = &self.control.reference.trace;
        let mut all = Vec::new();
        while !sources.is_empty() {
            let (variation, levels) =
                (Variation::of(&sources, Origin::Seeded), Control::usual_levels(&sources));
            let outcomes = self.control.vary(self.lab, &variation, &levels, until)?;
            let changed =
                outcomes.iter().flat_map(|outcome| reseeded(trace, &outcome.effect.varied.trace));
            let newly_found =
                changed.filter(|&id| self.control.origins.is(id, Origin::Fixed)).collect_vec();
            self.control.origins.inherit(&newly_found, Origin::Seeded);
            sources = trace
                .sources
                .iter()
                .filter(|source| newly_found.contains(&source.key.stream))
                .collect();
            sources.retain(|source| source.needs_own_trial());
            all.extend(outcomes);
        }
        Ok(all)
    }

    /// Finds the frames that fixed `sources` move, the seed's share beside them, and their lines.
    fn weigh_fixed(&mut self, sources: &[&'e Source]) -> Step<()> {
        if sources.is_empty() {
            return Ok(());
        }
        let (all, still) = (self.control.all_frames(), self.still_frames());
        let is_beside_seed = still != all;
        let mut levels = Control::usual_levels(sources);
        if is_beside_seed {
            // The ends of a range would make the noise seem larger than it is.
            levels = [Level::ORDINARY].into_iter().chain(levels).unique().collect();
        }
        // A mark on every frame must not hide a choice that does more to one that the seed leaves alone.
        let until = if is_beside_seed && !still.is_empty() {
            Until::Exhausted
        } else {
            Until::AllMoved(&all)
        };
        let variation = Variation::of(sources, Origin::Fixed);
        let outcomes = self.control.vary(self.lab, &variation, &levels, until)?;
        if !self.lab.facts().frames.vary() {
            let at_stake = if moved_in(&outcomes).is_empty() { &all } else { &still };
            require_no_kept_result(self.lab, &outcomes, at_stake)?;
        }

        let first_move = outcomes.iter().find(|outcome| !outcome.effect.moved.is_empty());
        let is_in_branch = self.control.recipe.held.is_some();
        if let Some(outcome) = first_move.filter(|_| is_beside_seed && !is_in_branch) {
            self.measure_share(&variation, outcome)?;
        }
        self.vary_seeded_before_failing()?;
        self.lab.settle_notes();
        let proofs = minimise(self.lab, &self.control, &variation, &levels, outcomes)?;
        self.lab.notes.extend(proofs.found.into_iter().filter_map(|proof| proof.into_note(None)));
        Ok(())
    }

    /// Notes how far the other seed is from this one with other fixed draws, which is what changing
    /// everything does.
    fn measure_share(&mut self, variation: &Variation, outcome: &Outcome<'e>) -> Step<()> {
        let (evidence, other) = (self.lab.evidence, self.control.other);
        let fixed = outcome.effect.clone();
        let mut everything = vec![evidence.distances(fixed.varied, other)?];
        let first = ShareDistances { fixed: fixed.clone(), everything: everything.clone() };
        let is_near =
            self.lab.share_of(&first).is_some_and(|share| NEAR_THE_BOUND.contains(&share));
        if is_near && outcome.level == Level::ORDINARY {
            let second = self.control.try_level(self.lab, variation, Level::ORDINARY.milder())?;
            everything
                .extend(second.map(|effect| evidence.distances(effect.varied, other)).transpose()?);
        }
        self.lab.note(Note::Share(ShareDistances { fixed, everything }));
        Ok(())
    }
}

pub fn is_sound(control: &Control, frame: usize) -> bool {
    control.reference.frames.get(frame).is_some_and(|frame| frame.is_sound)
}

/// A renderer may draw its noise and then return what an earlier call made, so that no draw seems to
/// matter. If some of the frames `at_stake` did not move in a later call, a first call must agree.
pub fn require_no_kept_result(
    lab: &mut Lab,
    outcomes: &[Outcome],
    at_stake: &FrameSet,
) -> Step<()> {
    let Some(trial) = outcomes.first().map(|outcome| outcome.effect.varied) else { return Ok(()) };
    if !lab.evidence.is_warm() || trial.turn.earlier == 0 || moved_in(outcomes).covers(at_stake) {
        return Ok(());
    }
    let first_call = lab.render(Spec { needs_new_process: true, ..trial.spec.clone() })?;
    if first_call.matches(trial) { Ok(()) } else { Err(Need::Afresh) }
}
