//! Finds which of the factors that a pinned control holds made its repeats differ.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::minimise::{Proof, minimise};
use super::unseeded::{SUBJECT, between_repeats, was_sent_to};
use super::vary::{Until, Variation};
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Effect, Factor, Note, Topic, Untested};
use crate::protocol::{Fate, Role};
use crate::trace::Origin;
use crate::trial::{Level, Spec, Trial};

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
pub fn convict<'e>(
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
        // Memory that moves the same frames would give them another verdict.
        let has_memory = suspects.keys().any(|key| key.1 == Suspicion::Memory);
        if !has_memory || low.zip(at_low).is_some_and(|(low, twin)| low.matches(twin)) {
            lab.settle_notes();
        }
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
    let lacks_high = sources
        .any(|source| source.needs_own_trial() && !was_sent_to(Level::HIGH, source, lab, control));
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
