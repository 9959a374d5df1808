//! Clears all that can differ between two renders of one seed, or finds what makes them differ.

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::pinning::{pin, race_between};
use super::suspects::convict;
use super::vary::{Outcome, Until, Variation};
use super::{files, history};
use crate::experiment::evidence::Step;
use crate::facts::{Effect, Factor, Note, Reference, Topic};
use crate::protocol::{Id, Pick};
use crate::trace::{Origin, Source, reseeded};
use crate::trial::{Level, Spec, Subject, Trial};

pub const SUBJECT: Subject = Subject::Noise(Origin::Unseeded);

/// Whether a source is to be tested in full. Any other has been under another seed.
pub type IsNew<'f> = &'f dyn Fn(&Source) -> bool;

/// Gives the control of `repeats`, which are two or more renders of one seed. `other` has another.
pub fn settle<'e>(
    lab: &mut Lab<'e>,
    repeats: &[&'e Trial],
    other: &'e Trial,
    is_new: IsNew,
) -> Step<Control<'e>> {
    // The second is a first call wherever any is, and so has every draw.
    let mut ordered = repeats.to_vec();
    ordered.swap(0, 1);
    let reference = ordered[0];
    let is_in_branch = |source: &Source| {
        !lab.evidence.is_drawn_once(source)
            && ordered.iter().any(|trial| trial.trace.source(source.key).is_none())
    };
    // Unseeded draws are left as they come, unless it takes their high ends to reach some noise.
    let recipe = match reference.trace.noise().any(is_in_branch) {
        true => reference.spec.repeated(0),
        false => Spec { may_fail: reference.spec.may_fail, ..reference.spec.original() },
    };
    let mut plain = Control::new(lab, recipe, ordered, other);

    let effects =
        plain.repeats[1..].iter().map(|&trial| between_repeats(&plain, trial)).collect_vec();
    let moving = effects.iter().find(|effect| effect.moves_anything());
    let mut sighting = moving.map(|effect| Outcome { level: Level::LOW, effect: effect.clone() });
    lab.notes.extend(effects.into_iter().map(Note::Effect));
    if sighting.is_none() {
        sighting = screen(lab, &mut plain, is_new)?;
    }

    let level = sighting.as_ref().map_or(Level::LOW, |outcome| outcome.level);
    let Some(sighting) = sighting.filter(|outcome| !outcome.effect.moved.is_empty()) else {
        note_control(lab, &plain)?;
        files::find_unseeded_noise(lab, &plain, level)?;
        return Ok(plain);
    };
    let Some(pinned) = pin(lab, &plain)? else {
        note_control(lab, &plain)?;
        return Ok(plain);
    };
    note_control(lab, &pinned)?;
    lab.settle_notes();
    let low = Some(repeats[0])
        .filter(|trial| trial.spec.ends.is_some_and(|ends| !ends.only_while_loading));
    if !convict(lab, &pinned, low, level)? || !pinned.unsteady.is_empty() {
        let Effect { base, varied, .. } = sighting.effect;
        history::suspect(lab, &pinned, [base, varied])?;
        if pinned.unsteady.is_empty() {
            lab.note(Note::Effect(race_between(lab, base, varied, vec![Factor::Process])?));
        }
    }
    Ok(pinned)
}

/// The effect of all that differed between the reference and another of the repeats.
pub fn between_repeats<'e>(plain: &Control<'e>, trial: &'e Trial) -> Effect<'e> {
    let reference = plain.reference;
    let mut factors = plain.sources(Origin::Unseeded).map(Factor::of).collect_vec();
    factors.extend(reference.trace.allocations.keys().map(|&chain| Factor::Memory(chain)));
    factors.extend((reference.turn.load != trial.turn.load).then_some(Factor::Process));
    factors.extend((reference.turn.earlier + trial.turn.earlier > 0).then_some(Factor::History));
    match trial.number < reference.number {
        true => Effect::between(trial, reference, Topic::Mixed, factors),
        false => Effect::between(reference, trial, Topic::Mixed, factors),
    }
}

/// Notes a control, and with the first of them what the seed does.
fn note_control<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let is_first = !lab.notes.iter().any(|note| matches!(note, Note::Reference(_)));
    let (trial, origins) = (control.reference, control.origins.clone());
    lab.note(Note::Reference(Reference { trial, origins, frame_count: control.frame_count() }));
    if is_first && control.other.spec.seed != trial.spec.seed {
        lab.note(Note::Effect(control.effect(control.other, Topic::Seed, vec![Factor::Seed])?));
    }
    Ok(())
}

/// Tries the values that the repeats have not had: the ends for a stream that the system did not seed,
/// the middle of a choice, and another order for each set. Returns the first that moves anything.
fn screen<'e>(
    lab: &mut Lab<'e>,
    plain: &mut Control<'e>,
    is_new: IsNew,
) -> Step<Option<Outcome<'e>>> {
    let is_open = |source: &&Source| {
        let is_wanted = source.is_noise() || source.can_be_picked();
        is_wanted
            && source.has_a_range()
            && (is_new(source) || (source.is_noise() && source.can_be_picked()))
    };
    let mut sources = plain.sources(Origin::Unseeded).filter(is_open).collect_vec();
    let mut outcomes = Vec::new();
    while !sources.is_empty() {
        let earlier = outcomes.len();
        for level in [Level::HIGH, Level::LOW] {
            let unsent =
                sources.iter().copied().filter(|source| !was_sent_to(level, source, lab, plain));
            let variation = Variation::mixed(&unsent.collect_vec(), SUBJECT);
            if try_one(lab, plain, &variation, level, &mut outcomes)? {
                return Ok(outcomes.pop());
            }
        }
        let varied = outcomes[earlier..].iter().map(|outcome| outcome.effect.varied);
        let trials = plain.repeats.iter().copied().chain(varied).collect_vec();
        let points_of = |source| plain.middle_points(lab, [source].into_iter(), &trials);
        let with_middle = sources
            .iter()
            .copied()
            .filter(|&source| is_new(source) && !points_of(source).is_empty());
        let with_middle = with_middle.collect_vec();
        for point in plain.middle_points(lab, with_middle.iter().copied(), &trials) {
            let level = Level { pick: Pick::EachValue(point), salt: 0 };
            if try_one(lab, plain, &Variation::mixed(&with_middle, SUBJECT), level, &mut outcomes)?
            {
                return Ok(outcomes.pop());
            }
        }

        // A stream that seemed steady may turn out to be seeded from these draws.
        let trace = &plain.reference.trace;
        let changed =
            outcomes.iter().flat_map(|outcome| reseeded(trace, &outcome.effect.varied.trace));
        let newly_found =
            changed.filter(|&id| !plain.origins.is(id, Origin::Unseeded)).collect_vec();
        plain.origins.inherit(&newly_found, Origin::Unseeded);
        sources = trace
            .sources
            .iter()
            .filter(|source| newly_found.contains(&source.key.stream))
            .collect();
    }
    if plain.origins.is(Id::HASH_SEED, Origin::Unseeded) {
        let variation = Variation::mixed(&[], SUBJECT).with(vec![Factor::HashSeed]);
        outcomes = plain.vary(lab, &variation, &[], Until::AnyMoved)?;
    }
    Ok(outcomes.pop().filter(|outcome| outcome.effect.moves_anything()))
}

/// Adds the outcome of `variation` at `level`, and returns whether it moved anything.
fn try_one<'e>(
    lab: &mut Lab<'e>,
    plain: &Control<'e>,
    variation: &Variation,
    level: Level,
    outcomes: &mut Vec<Outcome<'e>>,
) -> Step<bool> {
    if variation.factors.is_empty() {
        return Ok(false);
    }
    let Some(effect) = plain.try_level(lab, variation, level)? else { return Ok(false) };
    let has_moved = effect.moves_anything();
    outcomes.push(Outcome { level, effect });
    Ok(has_moved)
}

/// Whether one of the repeats had `source` at this end.
pub fn was_sent_to(end: Level, source: &Source, lab: &Lab, control: &Control) -> bool {
    // A draw that is missing there lies in a branch that this end does not take, or in a first call.
    let is_in_branch = !lab.evidence.is_drawn_once(source);
    control.repeats.iter().any(|trial| {
        let is_at_end =
            trial.spec.ends.is_some_and(|ends| ends.level.percentile() == end.percentile());
        let is_replaced = trial.trace.source(source.key).map_or(is_in_branch, |twin| twin.altered);
        is_at_end && is_replaced && !trial.spec.pins.holds(source.key)
    })
}
