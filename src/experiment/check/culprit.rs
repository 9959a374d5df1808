//! Narrows the draws that move the frames down to single lines.
//!
//! The suspects are put in order, and a binary search finds the shortest run from the first that
//! moves a frame. Its last is guilty: two trials that differ only in that one's values differ.

use std::collections::HashMap;

use super::control::Control;
use super::perturb::{Attempt, Until, keys_of};
use crate::experiment::Step;
use crate::frames::FrameSet;
use crate::trace::{Fate, Id, Origin, Role, Source, Trace};
use crate::trial::{Spec, Subject};
use crate::verdict::{Culprit, Facts};

/// Each culprit costs renders, and a user who has this many to mend will run the probe again.
const MOST_CULPRITS: usize = 8;

/// After this many renders, one culprit is answer enough: among a sampler's draws, and among a
/// model's weights.
const RENDERS_FOR_NOISE: usize = 8;
const RENDERS_FOR_WEIGHTS: usize = 12;

/// Fixed or unseeded draws that move frames, among which the culprits are still to be found.
pub struct Lead<'e> {
    pub origin: Origin,
    pub sources: Vec<&'e Source>,
    pub frames: FrameSet,
    /// A perturbation of them all that moved frames. None if only plain renders did.
    pub first_move: Option<(Attempt, FrameSet)>,
}

/// The draws of one line.
struct Suspect<'e> {
    sources: Vec<&'e Source>,
    /// Suspects with the same cause are mended by one fix, and make one finding.
    cause: Cause,
    /// How likely it is to be guilty, beside the others.
    odds: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    NoSeeding,
    Seeding(Id),
    Weights(Id),
    Chain(Id),
}

pub fn search<'e>(control: &Control<'e>, mut lead: Lead<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (trace, origin, already) = (&control.reference().trace, lead.origin, facts.culprits.len());
    let mut suspects = suspects(trace, &lead, facts);
    let mut unexplained = lead.frames.clone();
    if origin == Origin::Unseeded {
        clear_bystanders(control, &mut suspects)?;
    }
    loop {
        let culprit = |sources, frames, alone| Culprit {
            trace,
            sources,
            same_cause: Vec::new(),
            origin,
            frames,
            files: Vec::new(),
            alone,
            pinning_mends: None,
        };
        let Some((place, frames)) = first_guilty(control, &suspects, &lead, facts)? else {
            // No run of them moved the frames at any one point, so they do it together.
            control.require_repeat()?;
            let likely =
                suspects.iter().filter(|it| it.odds == suspects[0].odds).take(MOST_CULPRITS);
            facts
                .culprits
                .extend(likely.map(|it| culprit(it.sources.clone(), lead.frames.clone(), false)));
            return Ok(());
        };
        let guilty = suspects.remove(place);
        control.note_test(keys_of(&guilty.sources), &frames, facts);
        unexplained = &unexplained - &frames;
        let same_cause = sources_of(suspects.iter().filter(|it| it.cause == guilty.cause));
        let is_explained = unexplained.is_empty() || !same_cause.is_empty();
        facts.culprits.push(Culprit { same_cause, ..culprit(guilty.sources, frames, true) });
        if is_explained {
            suspects.drain(..place);
        }
        suspects.retain(|it| it.cause != guilty.cause);

        let is_confirmable = origin == Origin::Unseeded && (is_explained || suspects.is_empty());
        if (is_confirmable && confirm(control, already, !suspects.is_empty(), facts)?)
            || suspects.is_empty()
        {
            return Ok(());
        }
        if facts.culprits.len() >= MOST_CULPRITS {
            facts
                .untested
                .push(format!("{origin} draws beyond the first {MOST_CULPRITS} culprits"));
            return Ok(());
        }
        let (sources, all) = (sources_of(&suspects), control.all_frames());
        let rest =
            control.perturb(&sources, Subject::Noise(origin), Until::Touched(&all), facts)?;
        if rest.frames.is_empty() {
            return Ok(());
        }
        lead = Lead { origin, sources, frames: rest.frames, first_move: rest.first_move };
    }
}

fn sources_of<'s, 'e: 's>(suspects: impl IntoIterator<Item = &'s Suspect<'e>>) -> Vec<&'e Source> {
    suspects.into_iter().flat_map(|suspect| suspect.sources.iter().copied()).collect()
}

/// The likeliest first, and then in the order that they drew.
fn suspects<'e>(trace: &'e Trace, lead: &Lead<'e>, facts: &Facts) -> Vec<Suspect<'e>> {
    let replaced = facts.origins.replaced_seeds(trace);
    let mut suspects: Vec<Suspect> = Vec::new();
    let mut places = HashMap::new();
    for &source in &lead.sources {
        let (stream, chain) = (trace.stream_of(source), trace.chain_of(source));
        let is_weights = source.role == Role::Weights;
        let is_seedless = facts.with_seed.is_empty() && source.role != Role::Setup;
        let cause = match stream.chain {
            Some(seeding) if is_seedless => Cause::Seeding(seeding),
            None if is_seedless && stream.by.is_none() => Cause::NoSeeding,
            _ if is_weights => Cause::Weights(stream.id),
            _ => Cause::Chain(chain.id),
        };
        let odds = match source.role {
            _ if source.is_noise() => 1.0,
            Role::Weights if !source.had(Fate::Replaced) => 1e-3,
            _ if stream.id == Id::HASH_SEED => 1e-6,
            _ => 1e-9,
        };
        // The line that overwrites a seed is to blame for all the draws that follow, so they are not
        // told apart. Nor are the layers that one line builds.
        let line = match (stream.chain, chain.site()) {
            (Some(seeding), _) if is_seedless && replaced.contains_key(&stream.id) => {
                (seeding, None)
            }
            (_, Some(site)) if is_weights => {
                (stream.id, Some((&site.file, site.line, source.had(Fate::Replaced))))
            }
            _ => (chain.id, None),
        };
        let place = *places.entry(line).or_insert(suspects.len());
        if place == suspects.len() {
            suspects.push(Suspect { sources: Vec::new(), cause, odds });
        }
        suspects[place].sources.push(source);
    }
    for suspect in &mut suspects {
        suspect.sources.sort_by_key(|source| !source.is_noise());
    }
    suspects.sort_by(|one, other| other.odds.total_cmp(&one.odds));
    suspects
}

/// Every Python has an unseeded hash seed, and most have weights. If the frames repeat with only the
/// one line of noise pinned, that line is guilty and none of those has to be searched.
fn clear_bystanders(control: &Control, suspects: &mut Vec<Suspect>) -> Step<()> {
    // A bystander that steers a choice, through a set or a stream that it seeds, may agree by luck.
    if let [noise, next, ..] = &suspects[..]
        && control.reference().trace.set_orders.is_empty()
        && control.pins_all_loose()
        && noise.sources[0].is_noise()
        && !next.sources[0].is_noise()
        && control.pinned.unsteady.is_empty()
        && control.moved(control.evidence.trial(pinning_only(control, &noise.sources))?)?.is_empty()
    {
        suspects.truncate(1);
    }
    Ok(())
}

fn pinning_only(control: &Control, sources: &[&Source]) -> Spec {
    let mut spec = control.reference().spec.clone();
    spec.pins.draws = sources.iter().map(|it| (it.key.stream, Some(it.key.chain))).collect();
    spec
}

/// The place of the first suspect that moves frames, and those frames.
fn first_guilty(
    control: &Control,
    suspects: &[Suspect],
    lead: &Lead,
    facts: &mut Facts,
) -> Step<Option<(usize, FrameSet)>> {
    if suspects.len() == 1 {
        if lead.first_move.is_none() && !control.plain.unsteady.is_empty() {
            // The plain renders may have differed by the clock, which only a repeat varies.
            control.require_repeat()?;
        }
        return Ok(Some((0, lead.frames.clone())));
    }
    let (all, subject) = (sources_of(suspects), Subject::Noise(lead.origin));
    let attempts = match &lead.first_move {
        Some((attempt, _)) => vec![*attempt],
        None => {
            let picks = [control.first_picks(&all), control.middle_picks(&all, &[])].concat();
            picks.into_iter().map(Attempt::first).collect()
        }
    };
    for attempt in attempts {
        let mut moved_by_first = |count: usize| -> Step<FrameSet> {
            let sources = sources_of(&suspects[..count]);
            let found = control.attempt(&keys_of(&sources), subject, attempt, facts)?;
            let moved = found.as_ref().map(|it| it.1.clone()).unwrap_or_default();
            if found.is_some() && moved.is_empty() && !sources.iter().any(|it| it.may_be_a_choice())
            {
                control.note_test(keys_of(&sources), &moved, facts);
            }
            Ok(moved)
        };
        let (mut low, mut high) = (0, suspects.len());
        let mut known = lead.first_move.as_ref().map(|it| it.1.clone());
        while high - low > 1 {
            let middle = low + split(&suspects[low..high]);
            match moved_by_first(middle)? {
                moved if moved.is_empty() => low = middle,
                moved => (high, known) = (middle, Some(moved)),
            }
        }
        // What made the plain renders differ must be the last, if nothing else can have.
        let is_by_elimination = !sources_of(&suspects[..low]).iter().any(|it| it.may_be_a_choice())
            && !control.plain.repeats.iter().any(|trial| trial.trace.reads_time)
            && control.pinned.unsteady.is_empty()
            && control.pins_all_loose()
            && suspects[low].sources[0].is_noise();
        let known = known.or(is_by_elimination.then(|| lead.frames.clone()));
        let moved = known.map_or_else(|| moved_by_first(high), Ok)?;
        if !moved.is_empty() {
            return Ok(Some((low, moved)));
        }
    }
    // One other hash seed may well leave a small set in the same order.
    let hash_seed = suspects.iter().position(|it| it.sources[0].key.stream == Id::HASH_SEED);
    let Some(place) = hash_seed.filter(|_| !control.reference().trace.set_orders.is_empty()) else {
        return Ok(None);
    };
    Ok(control.steady_effect(&suspects[place].sources)?.map(|(_, moved)| (place, moved)))
}

/// How many of two or more suspects have about half of the odds.
fn split(suspects: &[Suspect]) -> usize {
    let half = suspects.iter().map(|it| it.odds).sum::<f64>() / 2.0;
    let before = suspects
        .iter()
        .scan(0.0, |sum, it| Some(std::mem::replace(sum, *sum + it.odds) + it.odds / 2.0));
    before.take_while(|&sum| sum < half).count().clamp(1, suspects.len() - 1)
}

/// Pins the culprits from `start` on, and nothing else. If that gives the reference's frames, the fix
/// belongs there. Returns whether the search is over.
fn confirm(control: &Control, start: usize, has_more: bool, facts: &mut Facts) -> Step<bool> {
    let (reference, culprits) = (control.reference(), &mut facts.culprits[start..]);
    let sources: Vec<_> = culprits.iter().flat_map(Culprit::all_sources).collect();
    let pinned = |source: &&Source| reference.spec.pins.holds(source.key.stream);
    if !control.pinned.unsteady.is_empty() || !sources.iter().all(pinned) {
        return Ok(false);
    }
    if sources.len() < reference.trace.sources.iter().filter(pinned).count() {
        let spec = pinning_only(control, &sources);
        let is_noise = culprits[0].source().is_noise();
        let most = if is_noise { RENDERS_FOR_NOISE } else { RENDERS_FOR_WEIGHTS };
        let is_spent =
            control.evidence.known(&spec).is_none() && control.evidence.trials().len() >= most;
        if is_spent && culprits.len() == 1 && !control.setting.thorough {
            let more = "unseeded draws besides the culprit (pass --thorough)";
            facts.untested.extend(has_more.then(|| more.to_owned()));
            return Ok(true);
        }
        if !control.moved(control.evidence.trial(spec)?)?.is_empty() {
            return control.require_repeat().map(|()| false);
        }
    }
    let count = culprits.len();
    for culprit in culprits {
        culprit.pinning_mends = Some(count);
    }
    Ok(true)
}
