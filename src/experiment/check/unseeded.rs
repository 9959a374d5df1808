//! Clears all that can differ between two renders of one seed, or finds what makes them differ.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::minimise::{Proof, minimise};
use super::pinning::{pin, race_between};
use super::vary::{Outcome, Until, Variation};
use super::{files, history};
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Effect, Factor, Note, Reference, Topic, Untested};
use crate::protocol::{Fate, Id, Pick, Role};
use crate::trace::{Origin, Source, reseeded};
use crate::trial::{Level, Spec, Subject, Trial};

const SUBJECT: Subject = Subject::Noise(Origin::Unseeded);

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
            && ordered.iter().any(|it| it.trace.source(source.key).is_none())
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
fn between_repeats<'e>(plain: &Control<'e>, trial: &'e Trial) -> Effect<'e> {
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
            && !source.is_key()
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
        let with_middle =
            sources.iter().copied().filter(|&it| is_new(it) && !points_of(it).is_empty());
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
        sources = trace.sources.iter().filter(|it| newly_found.contains(&it.key.stream)).collect();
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
fn was_sent_to(end: Level, source: &Source, lab: &Lab, control: &Control) -> bool {
    // A draw that is missing there lies in a branch that this end does not take, or in a first call.
    let is_in_branch = !lab.evidence.is_drawn_once(source);
    control.repeats.iter().any(|trial| {
        let is_at_end =
            trial.spec.ends.is_some_and(|ends| ends.level.percentile() == end.percentile());
        let is_replaced = trial.trace.source(source.key).map_or(is_in_branch, |twin| twin.altered);
        is_at_end && is_replaced && !trial.spec.pins.holds(source.key)
    })
}

/// The kinds of suspect, with the likeliest first. The order decides nothing but the cost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    Noise,
    KeptWeights,
    Import,
    Memory,
    HashSeed,
    SetUp,
    /// Draws from a stream that an earlier suspect seeds. They are blamed only if that cannot be.
    Derived,
}

/// The factors that a pinned control holds, by kind, and with those last that take a new process.
fn suspects(lab: &Lab, control: &Control) -> BTreeMap<(bool, Suspicion), Vec<Factor>> {
    let is_warm = lab.evidence.is_warm();
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for source in control.sources(Origin::Unseeded) {
        let is_hash_seed = Factor::of(source) == Factor::HashSeed;
        let is_kept = !source.had(Fate::Replaced);
        let kind = match source.role {
            _ if is_hash_seed => Suspicion::HashSeed,
            _ if !source.altered && source.is_noise() => Suspicion::Derived,
            Role::Weights if is_warm && is_kept && lab.evidence.is_drawn_once(source) => {
                Suspicion::KeptWeights
            }
            _ if !source.altered => continue,
            _ if source.is_noise() => Suspicion::Noise,
            Role::Weights if is_kept => Suspicion::KeptWeights,
            _ if source.at_import => Suspicion::Import,
            _ => Suspicion::SetUp,
        };
        let is_last =
            is_hash_seed || kind == Suspicion::Derived || lab.evidence.is_drawn_once(source);
        all.entry((is_warm && is_last, kind)).or_default().push(Factor::of(source));
    }
    for (&chain, &call) in &control.reference.trace.allocations {
        all.entry((is_warm && call == 0, Suspicion::Memory))
            .or_default()
            .push(Factor::Memory(chain));
    }
    all
}

/// Finds which of the factors that `control` holds move its frames, and returns whether any does.
///
/// `low` had them all at their low ends. Once a trial gives its frames, the rest need no trial.
fn convict<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    low: Option<&'e Trial>,
    first_level: Level,
) -> Step<bool> {
    let suspects = suspects(lab, control);
    let low = low.filter(|_| control.recipe.pins.draws.is_empty());
    let mut proofs: Vec<Proof> = Vec::new();
    let mut is_complete = true;
    for (&(needs_process, kind), factors) in &suspects {
        let is_drowned =
            !control.unsteady.is_empty() && (needs_process || kind != Suspicion::Noise);
        let is_not_worth_a_load = needs_process && !proofs.is_empty() && low.is_none();
        if is_drowned || is_not_worth_a_load {
            let has_noise = needs_process && kind == Suspicion::Noise;
            lab.notes.extend(has_noise.then_some(Note::Untested(Untested::DrawsWhileLoading)));
            is_complete = false;
            continue;
        } else if kind == Suspicion::Derived && !proofs.is_empty() {
            continue;
        }

        let topic =
            if kind == Suspicion::Memory { Topic::Memory } else { Topic::Draws(Origin::Unseeded) };
        let variation = Variation { factors: factors.clone(), subject: SUBJECT, topic };
        let levels = levels_for(lab, control, factors, first_level);
        let needs_repeat = needs_process || kind != Suspicion::Noise;
        if needs_repeat && !repeats_its_effect(lab, control, &variation, levels[0], low)? {
            return Ok(false);
        }
        let outcomes =
            control.vary(lab, &variation, &levels, Until::AllMoved(&control.all_frames()))?;
        let at_low = outcomes.iter().find(|outcome| outcome.level == Level::LOW);
        let at_low = at_low.map(|outcome| outcome.effect.varied);
        let found = minimise(lab, control, &variation, &levels, outcomes)?;
        is_complete &= found.is_complete;
        proofs.extend(found.found);
        if let Some((low, twin)) = low.zip(at_low).filter(|(low, twin)| low.matches(twin))
            && !proofs.is_empty()
        {
            let varied: HashSet<_> = factors.iter().collect();
            let all = between_repeats(control, low).factors.into_iter();
            let derived = suspects.iter().filter(|(key, _)| key.1 == Suspicion::Derived);
            let derived: HashSet<_> = derived.flat_map(|(_, factors)| factors).collect();
            let rest = all.filter(|factor| !varied.contains(factor) && !derived.contains(factor));
            lab.note(Note::Effect(Effect::clearing(low, twin, rest.collect())));
            break;
        } else if needs_process && kind == Suspicion::KeptWeights && !proofs.is_empty() {
            // The reference has weights that no other process can be given.
            is_complete = false;
            break;
        }
    }
    let count = proofs.len();
    let pinning_mends = (is_complete && control.unsteady.is_empty()).then_some(count);
    lab.notes.extend(proofs.into_iter().filter_map(|proof| proof.into_note(pinning_mends)));
    Ok(count > 0)
}

/// The levels at which to try held factors, from the one that was seen to matter.
fn levels_for(lab: &Lab, control: &Control, factors: &[Factor], first_level: Level) -> Vec<Level> {
    let keys = factors.iter().filter_map(Factor::source_key);
    let mut sources = keys.filter_map(|key| control.reference.trace.source(key));
    let lacks_high =
        sources.any(|it| it.needs_own_trial() && !was_sent_to(Level::HIGH, it, lab, control));
    let levels = [first_level, Level::LOW].into_iter().chain(lacks_high.then_some(Level::HIGH));
    levels.unique().collect()
}

/// Whether `variation` gives frames that another trial gives too. Nearly every program has a hash seed
/// and some memory, which a rare race must not be blamed on. Nor may it be blamed for whatever else
/// differs between the processes of a warm check.
fn repeats_its_effect<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    variation: &Variation,
    level: Level,
    low: Option<&'e Trial>,
) -> Step<bool> {
    let Some(trial) = control.render_at(lab, variation, level)? else { return Ok(true) };
    let is_elsewhere = lab.evidence.is_warm() && trial.turn.load != control.reference.turn.load;
    let twin = match [control.reference].into_iter().chain(low).find(|known| known.matches(trial)) {
        Some(twin) => twin,
        None if is_elsewhere && control.reference.turn.earlier > 0 => return Err(Need::Afresh),
        None => lab.render(Spec { needs_new_process: is_elsewhere, ..trial.spec.repeated(2) })?,
    };
    if is_elsewhere && !twin.matches(trial) {
        return Err(Need::Afresh);
    } else if is_elsewhere {
        lab.note(Note::Effect(Effect::clearing(twin, trial, vec![Factor::Process])));
    }
    Ok(twin.matches(trial))
}
