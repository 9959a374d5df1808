//! Makes a render repeat by holding its unseeded draws, or finds that nothing does.

use std::collections::{BTreeSet, HashSet};

use super::control::Control;
use super::lab::Lab;
use super::opening::specs_from;
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Doubt, Effect, Factor, Note, Topic};
use crate::frames::Distance;
use crate::protocol::Id;
use crate::trace::{Origin, Source, SourceKey, reseeded};
use crate::trial::{Level, Spec, Trial};

/// Pinning may reveal more unseeded streams. A round costs two renders, so the last pins them all.
const MOST_ROUNDS: usize = 6;

/// The control of `plain` with all that is unseeded at its high end. That reaches the streams which
/// the system seeded. Any others, such as one from the clock, are found by a repeat and pinned by name.
/// None if the output is then blank, which is noted as a doubt.
pub fn pin<'e>(lab: &mut Lab<'e>, plain: &Control<'e>) -> Step<Option<Control<'e>>> {
    // No repeat in one process can show such a draw to be loose, and two processes can agree on it by luck.
    let escapes_the_ends = |source: &Source| {
        let is_begun_once = plain.reference.trace.stream_of(source).call == 0;
        let may_matter = source.is_noise() || source.at_import;
        (is_begun_once || lab.evidence.is_drawn_once(source)) && !source.altered && may_matter
    };
    if lab.evidence.is_warm() && plain.sources(Origin::Unseeded).any(escapes_the_ends) {
        return Err(Need::Afresh);
    }
    let mut base = plain.recipe.clone();
    let mut round = 0;
    let (repeats, other, loose) = loop {
        round += 1;
        let Some([reference, other]) = both_seeds(lab, &mut base, plain.other)? else {
            lab.note(Note::Doubt(Doubt::BlankWhenPinned));
            return Ok(None);
        };
        let mut repeats = vec![reference];
        for repeat in 2..=lab.design.repeats.max(2) {
            repeats.push(lab.render(reference.spec.repeated(repeat))?);
        }
        // One must be a later call, which the first render of a check that is resumed is not.
        if lab.evidence.is_warm() && repeats.iter().all(|trial| trial.turn.earlier == 0) {
            repeats.push(lab.render(reference.spec.repeated(repeats.len() as u32 + 1))?);
        }
        let loose = loose_sources(lab, &repeats);
        if round == 1 {
            require_no_kept_state(lab, &repeats, &loose)?;
        }
        let causes = to_pin(&repeats, &loose, round >= MOST_ROUNDS);
        if causes.is_empty() {
            break (repeats, other, loose);
        } else if round > MOST_ROUNDS {
            lab.doubt_unless_warm(Doubt::EndlessUnseeded)?;
            break (repeats, other, loose);
        }
        base.pins.draws.extend(causes.iter().map(|key| (key.stream, Some(key.chain))));
    };

    let mut control = Control::new(lab, repeats[0].spec.repeated(0), repeats, other);
    control.origins.absorb(&plain.origins);
    let draws = |trial: &Trial| -> u64 {
        let steady = trial.trace.noise().filter(|source| !lab.evidence.is_drawn_once(source));
        steady.map(|source| source.draws).sum()
    };
    if control.repeats.iter().any(|trial| draws(trial) != draws(control.reference)) {
        lab.doubt_unless_warm(Doubt::UnequalDraws)?;
    }
    for &again in &control.repeats[1..] {
        let factors = loose.iter().map(|(_, source)| Factor::of(source)).chain([Factor::Process]);
        let effect = race_between(lab, control.reference, again, factors.collect())?;
        control.noise = Distance::worst(effect.sizes.iter().copied().chain([control.noise]));
        lab.note(Note::Effect(effect));
    }
    Ok(Some(control))
}

/// The effect of nothing that can be held.
pub fn race_between<'e>(
    lab: &Lab<'e>,
    one: &'e Trial,
    other: &'e Trial,
    factors: Vec<Factor>,
) -> Step<Effect<'e>> {
    let effect = Effect::between(one, other, Topic::Race, factors);
    let last = one.frames.len().max(1) - 1;
    let moved = effect.moved.iter().map(|frame| frame.min(last)).collect();
    Ok(Effect { moved, sizes: lab.evidence.distances(one, other)?, ..effect })
}

/// `base` at the high ends, with its own seed and with that of `other`. Values that leave either blank
/// are replaced.
fn both_seeds<'e>(
    lab: &mut Lab<'e>,
    base: &mut Spec,
    other: &Trial,
) -> Step<Option<[&'e Trial; 2]>> {
    for mut spec in specs_from(base, Level::HIGH, lab.survey) {
        spec.pins.salt = base.pins.salt;
        let reference = lab.render(spec.clone())?;
        if !reference.is_blank() {
            let repeats = (2..=lab.design.repeats.max(2)).map(|repeat| spec.repeated(repeat));
            let repeats = Vec::from_iter(repeats);
            let other = lab.render_before(Spec { seed: other.spec.seed, ..spec }, &repeats)?;
            if !other.is_blank() {
                return Ok(Some([reference, other]));
            }
        }
        base.pins.salt += u32::from(!base.pins.draws.is_empty());
    }
    Ok(None)
}

/// A source whose values still change from one repeat to the next, with its trial.
type Loose<'e> = (&'e Trial, &'e Source);

fn loose_sources<'e>(lab: &Lab, repeats: &[&'e Trial]) -> Vec<Loose<'e>> {
    let first = &repeats[0].trace;
    let changed: HashSet<Id> =
        repeats.iter().flat_map(|trial| reseeded(first, &trial.trace)).collect();
    let is_loose = |source: &Source| {
        let stream = source.key.stream;
        let has_changed = changed.contains(&stream)
            || repeats.iter().any(|trial| trial.trace.stream(stream).is_none());
        has_changed
            && !source.altered
            && stream != Id::HASH_SEED
            && !lab.evidence.is_drawn_once(source)
    };
    let all = repeats
        .iter()
        .flat_map(|&trial| trial.trace.sources.iter().map(move |source| (trial, source)));
    all.filter(|(_, source)| is_loose(source)).collect()
}

fn all_agree(repeats: &[&Trial]) -> bool {
    repeats.iter().all(|trial| trial.matches(repeats[0]))
}

/// The sources to pin next: `all` that matter, or those that no other of them can have seeded. To pin a
/// stream together with the draw that seeds it would hide a seed that flows through it.
fn to_pin(repeats: &[&Trial], loose: &[Loose], all: bool) -> BTreeSet<SourceKey> {
    // Weights and set-up matter only if the frames differ, or if they may seed some noise.
    if all_agree(repeats) && !loose.iter().any(|(_, source)| source.is_noise()) {
        return BTreeSet::new();
    }
    let earliest = loose.iter().map(|(_, source)| source.position).min().unwrap_or_default();
    let streams = loose.iter().map(|(trial, source)| trial.trace.stream_of(source));
    let roots = streams.filter(|stream| all || stream.entropy || stream.position <= earliest);
    let groups: HashSet<_> = roots.map(|stream| stream.group()).collect();
    let is_root =
        |(trial, source): &&Loose| groups.contains(&trial.trace.stream_of(source).group());
    loose.iter().filter(is_root).map(|(_, source)| source.key).collect()
}

/// Gives up a shared process if its calls differ where first calls do not.
fn require_no_kept_state(lab: &mut Lab, repeats: &[&Trial], loose: &[Loose]) -> Step<()> {
    let has_noise = |loose: &[Loose]| loose.iter().any(|(_, source)| source.is_noise());
    if !lab.evidence.is_warm() || (all_agree(repeats) && !has_noise(loose)) {
        return Ok(());
    }
    let reference = repeats[0];
    // A seeding that follows a reading of the clock is reason enough, and saves a load.
    let is_timed = |(trial, source): &Loose| {
        let seeding = trial.trace.stream_of(source).chain;
        trial
            .trace
            .timed_seedings
            .iter()
            .any(|timed| Some(timed.chain) == seeding && timed.is_unexplained())
    };
    if loose.iter().any(is_timed) {
        return Ok(());
    } else if reference.turn.earlier > 0 {
        return Err(Need::Afresh);
    }
    let first_call = lab.render(Spec { needs_new_process: true, ..reference.spec.repeated(2) })?;
    let first_calls = [reference, first_call];
    let is_unlike_them = !all_agree(repeats) || !has_noise(&loose_sources(lab, &first_calls));
    if all_agree(&first_calls) && is_unlike_them {
        return Err(Need::Afresh);
    }
    Ok(())
}
