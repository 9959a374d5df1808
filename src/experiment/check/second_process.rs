//! Finishes a warm check with what one process cannot show, and makes sure that it can be trusted.
//!
//! Within one process, the hash seed and the draws made while loading are as good as pinned. So the
//! second seed is rendered in a new one, with other values for those. It is that process's first
//! call, which also shows whether it had depended on the first seed's call before it. The first seed
//! follows. Whatever cannot be explained here ends in [`Need::Afresh`].

use std::cmp::Reverse;

use itertools::Itertools;

use super::call_order::drawn_by_first_call_alone;
use super::control::Control;
use super::perturb::keys_of;
use super::renders::MOST_HASH_SEEDS;
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Culprit, Doubt, Facts, Untested};
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::protocol::{Fate, Id, Pick, Role, SetOrder};
use crate::trace::{Origin, Source, reseeded};
use crate::trial::{Perturbation, Spec, Subject, Trial, hash_seed_for};

/// Adds to `facts` what the loading does to the frames.
pub fn test<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    use Doubt::{DrawsNotMade, EndlessUnseeded, SetAsideUnsteady, UnequalDraws};
    let may_be_kept_state = |doubt: &Doubt| {
        matches!(doubt, DrawsNotMade { .. } | EndlessUnseeded | SetAsideUnsteady | UnequalDraws)
    };
    let has_kept_noise = drawn_by_first_call_alone(control.evidence, facts.first).is_some();
    if has_kept_noise || facts.gaps.doubts.iter().any(may_be_kept_state) {
        return Err(Need::Afresh);
    }
    let loading = Loading::of(control, likeliest_suspects(control));
    if !facts.frames.unsteady.is_empty() {
        return loading.tell_race_from_kept_state(facts);
    }
    let base = render_to_repeat(control)?;
    let Some(trials) = loading.try_other_values(base, facts)? else { return Ok(()) };
    control.note_test(keys_of(&loading.suspects), &FrameSet::default(), facts);
    facts
        .gaps
        .untested
        .retain(|it| !matches!(it, Untested::RepeatOf(_)) || base.spec.held.is_some());
    Loading::of(control, hash_seed(control)).vary_set_order(&trials, facts)
}

/// Makes now what [`test`] needs of the first process, if a test may have that process replaced.
pub fn prepare(control: &Control) -> Step<()> {
    let is_fixed = |it: &&Source| control.plain.origins.is(it.key.stream, Origin::Fixed);
    let mut fixed = control.reference().trace.noise().filter(is_fixed);
    if !control.may_join_set_aside() || fixed.any(|it| control.evidence.is_drawn_once(it)) {
        render_to_repeat(control)?;
    }
    Ok(())
}

/// The first process's render that the second is to give again: the second seed's.
///
/// A renderer may draw its noise and then return an earlier call's result, so that no change in a draw
/// seems to matter. Wherever that could decide anything, the render has other values for its draws.
fn render_to_repeat<'e>(control: &Control<'e>) -> Step<&'e Trial> {
    let (Control { evidence, pinned, screen, .. }, other) = (control, control.pinned.other);
    let is = |source: &Source, origin| pinned.origins.is(source.key.stream, origin);
    let mut sources: Vec<_> = other.trace.sources.iter().collect();
    sources.retain(|it| !evidence.is_drawn_once(it) && !other.spec.pins.holds(it.key.stream));
    sources.retain(|it| {
        is(it, Origin::Seeded) || is(it, Origin::Fixed) || screen.cleared.contains(&it.key)
    });
    let is_all_seeded = sources.iter().all(|it| is(it, Origin::Seeded))
        && control.reference().differs_from(other).len() == control.frame_count();
    if sources.is_empty() || is_all_seeded || !pinned.unsteady.is_empty() {
        return Ok(other);
    }
    let (sources, pick) = (keys_of(&sources), control.first_picks(&sources)[0]);
    let held = Some(Perturbation { sources, subject: Subject::Steady, pick, salt: 0 });
    let trial = evidence.trial(Spec { held, may_fail: true, ..other.spec.clone() })?;
    Ok(if trial.is_blank() { other } else { trial })
}

/// The unseeded draws from the loading that are likeliest to matter: noise, or else weights that no
/// checkpoint replaces, or else the hash seed. All the others change in a new process too.
fn likeliest_suspects<'e>(control: &Control<'e>) -> Vec<&'e Source> {
    let sources = &control.reference().trace.sources;
    let loose = || sources.iter().filter(|it| control.plain.is_held_by_process(it));
    let noise = loose().filter(|it| it.is_noise()).collect();
    let weights =
        loose().filter(|it| it.role == Role::Weights && !it.had(Fate::Replaced)).collect();
    let groups: [Vec<_>; 3] = [noise, weights, hash_seed(control)];
    groups.into_iter().find(|group| !group.is_empty()).unwrap_or_default()
}

/// Python's hash seed, unless there is none or the user has set it.
fn hash_seed<'e>(control: &Control<'e>) -> Vec<&'e Source> {
    let trace = &control.reference().trace;
    let is_it = |it: &&Source| it.key.stream == Id::HASH_SEED && trace.stream_of(it).entropy;
    trace.sources.iter().filter(is_it).collect()
}

/// The salts for other hash seeds, with those first that are likely to reorder the most sets.
fn salts_to_try(reference: &Trial) -> Vec<u32> {
    let votes = |salt| {
        reference.trace.reordering_seeds.iter().filter(|&&it| it == hash_seed_for(salt)).count()
    };
    (0..MOST_HASH_SEEDS).sorted_by_key(|&salt| Reverse(votes(salt))).collect()
}

/// Some draws that a process makes once, and the control that they are tested against.
struct Loading<'c, 'e> {
    control: &'c Control<'e>,
    suspects: Vec<&'e Source>,
}

impl<'c, 'e> Loading<'c, 'e> {
    fn of(control: &'c Control<'e>, suspects: Vec<&'e Source>) -> Self {
        Self { control, suspects }
    }

    /// `base` in a new process, with the same other values for the suspects in every such process.
    fn apart(&self, base: &Trial, pick: Pick, salt: u32) -> Spec {
        let (sources, subject) = (keys_of(&self.suspects), Subject::Noise(Origin::Unseeded));
        let perturbation = Some(Perturbation { sources, subject, pick, salt });
        let perturbation = perturbation.filter(|_| !self.suspects.is_empty());
        Spec {
            is_apart: true,
            may_fail: base.spec.may_fail || pick != Pick::Any,
            perturbation,
            ..base.spec.repeated(1)
        }
    }

    /// Makes sure that the experiment so far had one process. Where processes differ, the trials of
    /// several cannot be compared.
    fn require_one_process(&self) -> Step<()> {
        let mut earlier = self.control.evidence.counted().take_while(|it| !it.spec.is_apart);
        let load = self.control.reference().turn.load;
        if earlier.all(|it| it.turn.load == load) { Ok(()) } else { Err(Need::Afresh) }
    }

    /// The frames do not repeat in one process. If first calls agree, the cause is kept state.
    fn tell_race_from_kept_state(&self, facts: &mut Facts) -> Step<()> {
        let (evidence, reference) = (self.control.evidence, self.control.reference());
        self.require_one_process()?;
        // A leak keeps plain first calls apart too, and then it takes two that are pinned. A faint
        // difference is a kernel's more often than not, and is not worth that load.
        let is_pinned = |it: &&Source| reference.spec.pins.holds(it.key.stream);
        let has_leak = reference.trace.noise().filter(is_pinned).any(|it| !it.may_be_a_choice());
        let plain = self.control.plain.first();
        let first_call =
            match (has_leak || plain.turn.earlier > 0) && facts.repeats.noise.is_visible() {
                true => evidence.trial(self.apart(reference, Pick::Any, 0).repeated(2))?,
                false => plain,
            };
        if evidence.trial(self.apart(first_call, Pick::Any, 0))?.matches(first_call) {
            return Err(Need::Afresh);
        }
        let has_noise = self.suspects.iter().any(|it| it.is_noise());
        facts.gaps.untested.extend(has_noise.then_some(Untested::DrawsWhileLoading));
        Ok(())
    }

    /// Tries the suspects at each point of their range that needs it. Returns those trials if none
    /// moved a frame.
    fn try_other_values(
        &self,
        base: &Trial,
        facts: &mut Facts<'e>,
    ) -> Step<Option<Vec<&'e Trial>>> {
        let control = self.control;
        let mut picks = control.first_picks(&self.suspects);
        let (ends, mut trials) = (picks.len(), Vec::new());
        while let Some(&pick) = picks.get(trials.len()) {
            let mut spec = self.apart(base, pick, salts_to_try(control.reference())[0]);
            spec.follows_apart = trials.is_empty() && self.begins_with_plain_render(pick)?;
            spec.is_apart = !spec.follows_apart;
            let trial = control.evidence.trial(spec)?;
            if !self.agrees(base, trial, facts)? {
                return Ok(None);
            }
            trials.push(trial);
            if trials.len() == ends {
                picks.extend(control.middle_picks(&self.suspects, &trials));
            }
        }
        Ok(Some(trials))
    }

    /// Whether the second process begins with the plain render, as it must where a seed changes by
    /// itself. That may come from the clock, or from a count of the calls, which a first call lacks.
    fn begins_with_plain_render(&self, pick: Pick) -> Step<bool> {
        let (pins, first) = (&self.control.reference().spec.pins, self.control.plain.first());
        let mut pinned = first.trace.streams.iter().filter(|it| pins.holds(it.id));
        if !pinned.any(|stream| stream.by.is_some() && !stream.entropy) {
            return Ok(false);
        }
        let plain = self.control.evidence.trial(self.apart(
            first,
            pick,
            salts_to_try(self.control.reference())[0],
        ))?;
        if plain.matches(first) { Err(Need::Afresh) } else { Ok(true) }
    }

    /// Tries other hash seeds until each set that the renderer goes through has had another order.
    fn vary_set_order(&self, earlier: &[&Trial], facts: &mut Facts<'e>) -> Step<()> {
        let reference = self.control.reference();
        let reorders = |trial: &Trial, set: &SetOrder| {
            let is_same_set = |it: &&SetOrder| (it.chain, it.members) == (set.chain, set.members);
            trial.trace.set_orders.iter().filter(is_same_set).any(|it| it.order != set.order)
        };
        let mut unvaried = reference.trace.set_orders.clone();
        unvaried.retain(|set| !earlier.iter().any(|trial| reorders(trial, set)));
        let chosen = earlier.iter().filter_map(|it| it.spec.perturbation.as_ref());
        let tried = chosen.filter(|it| it.is_of_hash_seed()).map(|it| it.salt).collect_vec();
        for salt in salts_to_try(reference).into_iter().filter(|salt| !tried.contains(salt)) {
            if unvaried.is_empty() || self.suspects.is_empty() {
                break;
            }
            let trial = self.control.evidence.trial(self.apart(reference, Pick::Any, salt))?;
            if !self.agrees(reference, trial, facts)? {
                break;
            }
            unvaried.retain(|set| !reorders(trial, set));
        }
        Ok(())
    }

    /// Whether `trial`, from another process, shows that nothing from the loading reaches the frames
    /// of `base`. If not, `facts` gets what does.
    fn agrees(&self, base: &Trial, trial: &Trial, facts: &mut Facts<'e>) -> Step<bool> {
        let reference = self.control.reference();
        let has_the_rest =
            base.undecoded.iter().all(|it| trial.wrote(&it.hash)) && base.draws_within(trial);
        if trial.is_blank() || (base.matches(trial) && !has_the_rest) {
            return Err(Need::Afresh);
        }

        let matters = |&stream: &Id| {
            let all = reference.trace.noise().chain(base.trace.noise());
            let mut own = all.filter(|it| it.key.stream == stream);
            // A small draw that seemed steady was not screened as an unseeded one must be.
            own.any(|source| source.may_be_a_choice() || !facts.draws.is_idle(source))
        };
        // What the loading does may show under only one seed. A check that has failed needs no more.
        let is_open = base.number != reference.number && Verdict::of(facts).passes();
        let later =
            (is_open || !base.matches(trial)).then(|| self.reference_after(trial)).transpose()?;
        let mut changed = reseeded(&base.trace, &trial.trace);
        changed.extend(later.iter().flat_map(|it| reseeded(&reference.trace, &it.trace)));
        let is_news =
            |it: &Id| matters(it) && !self.control.plain.origins.is(*it, Origin::Unseeded);
        let loose: Vec<_> = changed.iter().copied().filter(is_news).collect();

        let agrees =
            base.matches(trial) && later.is_none_or(|it| it.matches(reference)) && loose.is_empty();
        if !agrees {
            self.require_one_process()?;
            let moved = later.filter(|it| !base.matches(trial) || !it.matches(reference));
            self.explain(moved, &loose, facts)?;
        }
        changed.into_iter().for_each(|stream| facts.draws.origins.set(stream, Origin::Unseeded));
        Ok(agrees)
    }

    /// The reference, as the next call of the process that made `trial`.
    fn reference_after(&self, trial: &Trial) -> Step<&'e Trial> {
        let spec = self.control.reference().spec.repeated(self.control.spare_repeat() + 1);
        let Spec { perturbation, may_fail, .. } = trial.spec.clone();
        self.control.evidence.trial(Spec { perturbation, may_fail, follows_apart: true, ..spec })
    }

    /// Blames the suspects, if they alone decide the frames from process to process. Otherwise it
    /// blames the `loose` streams, which had seemed steady. `later` is the reference in another
    /// process, if any frame differed there.
    fn explain(&self, later: Option<&Trial>, loose: &[Id], facts: &mut Facts<'e>) -> Step<()> {
        let (control, reference) = (self.control, self.control.reference());
        let is_on_loose = |it: &Culprit| loose.contains(&it.stream().id);
        let (mut frames, mut is_proved) = (FrameSet::default(), false);
        if let Some(later) = later {
            frames = control.moved(later)?;
            if frames.is_empty() || later.is_blank() {
                return Err(Need::Afresh);
            }
            // An earlier process that agreed has cleared all else that changes with the process.
            let mut earlier =
                control.evidence.counted().filter(|it| it.turn.load < later.turn.load);
            let is_rest_cleared = reference.trace.set_orders.is_empty()
                && earlier.any(|it| it.spec.follows_apart && it.matches(reference));
            let again = Spec { is_apart: true, follows_apart: false, ..later.spec.repeated(2) };
            is_proved = self.have_one_fix()
                && (is_rest_cleared || control.evidence.trial(again)?.matches(later));
        }

        let had_seemed_fixed = facts.draws.culprits.iter().any(is_on_loose);
        if is_proved {
            facts.draws.culprits.retain(|culprit| !is_on_loose(culprit));
            control.note_test(keys_of(&self.suspects), &frames, facts);
            let is_only_leak = facts.frames.with_unseeded.is_empty();
            facts.draws.culprits.iter_mut().for_each(|culprit| culprit.pinning_mends = None);
            facts.draws.culprits.push(Culprit {
                trace: &reference.trace,
                sources: self.suspects.clone(),
                same_cause: Vec::new(),
                origin: Origin::Unseeded,
                frames: frames.clone(),
                files: Vec::new(),
                alone: true,
                pinning_mends: is_only_leak.then_some(1),
            });
        } else {
            let is_fixed = |&stream: &Id| facts.draws.origins.is(stream, Origin::Fixed);
            let may_be_seeded_by_suspects = self.suspects.iter().any(|it| it.is_noise());
            let mut explained = FrameSet::default();
            for culprit in facts.draws.culprits.iter_mut().filter(|it| is_on_loose(it)) {
                culprit.origin = Origin::Unseeded;
                explained |= &culprit.frames;
            }
            let is_whole = !explained.is_empty() && explained.covers(&frames);
            if may_be_seeded_by_suspects || !is_whole || !loose.iter().all(is_fixed) {
                return Err(Need::Afresh);
            }
            frames = explained;
        }
        facts.frames.with_unseeded |= &frames;
        if had_seemed_fixed {
            let fixed = facts.draws.culprits.iter().filter(|it| it.origin == Origin::Fixed);
            let still: FrameSet = fixed.flat_map(|culprit| culprit.frames.iter()).collect();
            facts.frames.with_unseeded |= &(&facts.frames.with_fixed - &still);
            facts.frames.with_fixed = still;
        }
        Ok(())
    }

    /// Whether one edit would mend all the suspects: they are one line of noise, or one stream's weights.
    fn have_one_fix(&self) -> bool {
        let fix = |it: &Source| if it.is_noise() { it.key.chain } else { it.key.stream };
        self.suspects.first().is_some_and(|one| self.suspects.iter().all(|it| fix(it) == fix(one)))
    }
}
