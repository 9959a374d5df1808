//! Narrows the draws that move the frames down to single lines.
//!
//! The suspect lines are put in order, and a binary search finds the shortest prefix of them whose
//! perturbation moves a frame. Its last line is guilty, since the prefix without it moves none.

use indexmap::IndexMap;

use super::control::Control;
use super::perturb::{Attempt, Until, keys_of};
use crate::experiment::evidence::Step;
use crate::facts::{Culprit, Facts, Untested};
use crate::frames::FrameSet;
use crate::protocol::{Fate, Id, Role};
use crate::trace::{Origin, Source, Trace};
use crate::trial::{Spec, Subject};

/// The most culprits that are named. Each costs renders, and a user will check again after these.
const MOST_CULPRITS: usize = 8;

/// After this many renders the search stops at its first culprit, if that is noise or is weights.
const RENDERS_FOR_NOISE: usize = 8;
const RENDERS_FOR_WEIGHTS: usize = 12;

/// How likely a line that draws no noise is to be guilty, if one that does has odds of 1.
const ODDS_OF_KEPT_WEIGHTS: f64 = 1e-3;
const ODDS_OF_THE_HASH_SEED: f64 = 1e-6;
const ODDS_OF_THE_REST: f64 = 1e-9;

/// Fixed or unseeded draws that move frames, among which the culprits are still to be found.
pub struct SuspectDraws<'e> {
    pub origin: Origin,
    pub sources: Vec<&'e Source>,
    pub frames: FrameSet,
    /// A perturbation of them all, and the frames that it moved. None if only plain renders did.
    pub first_move: Option<(Attempt, FrameSet)>,
}

/// The draws of one line.
struct SuspectLine<'e> {
    /// Never empty, and with any noise first.
    sources: Vec<&'e Source>,
    /// Lines that the same fix mends make one finding.
    fix: Fix,
    /// How likely it is to be guilty, beside the others.
    odds: f64,
}

/// What would have to be edited: the lack of any seeding, one seeding, the weights of one stream,
/// or one call chain.
#[derive(Clone, Copy, PartialEq)]
enum Fix {
    NoSeeding,
    Seeding(Id),
    Weights(Id),
    Chain(Id),
}

/// Adds to `facts` the guilty lines among `draws`, one at a time, until the rest move no frame.
pub fn search<'e>(
    control: &Control<'e>,
    mut draws: SuspectDraws<'e>,
    facts: &mut Facts<'e>,
) -> Step<()> {
    let (trace, origin) = (&control.reference().trace, draws.origin);
    let already = facts.draws.culprits.len();
    let mut suspects = lines_of(trace, &draws, facts);
    let mut unexplained = draws.frames.clone();
    if origin == Origin::Unseeded {
        acquit_set_aside(control, &mut suspects)?;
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
        let Some((place, frames)) = first_guilty(control, &suspects, &draws, facts)? else {
            // No prefix moved the frames at any one pick, so the likeliest lines do it together.
            control.require_repeat()?;
            let likeliest = suspects.iter().filter(|it| it.odds == suspects[0].odds);
            let all = likeliest.map(|it| culprit(it.sources.clone(), draws.frames.clone(), false));
            facts.draws.culprits.extend(all.take(MOST_CULPRITS));
            return Ok(());
        };
        let guilty = suspects.remove(place);
        control.note_test(keys_of(&guilty.sources), &frames, facts);
        unexplained = &unexplained - &frames;
        let same_cause = sources_of(suspects.iter().filter(|it| it.fix == guilty.fix));
        let is_explained = unexplained.is_empty() || !same_cause.is_empty();
        facts.draws.culprits.push(Culprit { same_cause, ..culprit(guilty.sources, frames, true) });
        if is_explained {
            suspects.drain(..place);
        }
        suspects.retain(|it| it.fix != guilty.fix);

        let is_confirmable = origin == Origin::Unseeded && (is_explained || suspects.is_empty());
        let is_over = is_confirmable && confirm(control, already, !suspects.is_empty(), facts)?;
        if is_over || suspects.is_empty() {
            return Ok(());
        }
        if facts.draws.culprits.len() >= MOST_CULPRITS {
            facts.gaps.untested.push(Untested::MoreCulprits(origin, MOST_CULPRITS));
            return Ok(());
        }
        let (sources, all) = (sources_of(&suspects), control.all_frames());
        let rest =
            control.perturb(&sources, Subject::Noise(origin), Until::AnyMoved(&all), facts)?;
        if rest.frames.is_empty() {
            return Ok(());
        }
        draws = SuspectDraws { origin, sources, frames: rest.frames, first_move: rest.first_move };
    }
}

fn sources_of<'s, 'e: 's>(lines: impl IntoIterator<Item = &'s SuspectLine<'e>>) -> Vec<&'e Source> {
    lines.into_iter().flat_map(|line| line.sources.iter().copied()).collect()
}

/// Groups `draws` by line, with the likeliest first, and then in the order that they drew.
fn lines_of<'e>(trace: &'e Trace, draws: &SuspectDraws<'e>, facts: &Facts) -> Vec<SuspectLine<'e>> {
    let replaced = facts.draws.origins.replaced_seeds(trace);
    let mut lines = IndexMap::new();
    for &source in &draws.sources {
        let (stream, chain) = (trace.stream_of(source), trace.chain_of(source));
        let is_weights = source.role == Role::Weights;
        let is_seedless = facts.frames.with_seed.is_empty() && source.role != Role::Setup;
        let fix = match stream.chain {
            Some(seeding) if is_seedless => Fix::Seeding(seeding),
            None if is_seedless && stream.by.is_none() => Fix::NoSeeding,
            _ if is_weights => Fix::Weights(stream.id),
            _ => Fix::Chain(chain.id),
        };
        let odds = match source.role {
            _ if source.is_noise() => 1.0,
            Role::Weights if !source.had(Fate::Replaced) => ODDS_OF_KEPT_WEIGHTS,
            _ if stream.id == Id::HASH_SEED => ODDS_OF_THE_HASH_SEED,
            _ => ODDS_OF_THE_REST,
        };
        // The line that overwrites a seed is to blame for all the draws that follow, so they count
        // as one line. So do the layers that one line builds.
        let overwriting = stream.chain.filter(|_| is_seedless && replaced.contains_key(&stream.id));
        let line = match (overwriting, chain.site().filter(|_| is_weights)) {
            (Some(seeding), _) => (seeding, None),
            (_, Some(site)) => {
                (stream.id, Some((&site.file, site.line, source.had(Fate::Replaced))))
            }
            _ => (chain.id, None),
        };
        let new = SuspectLine { sources: Vec::new(), fix, odds };
        lines.entry(line).or_insert(new).sources.push(source);
    }
    lines.values_mut().for_each(|line| line.sources.sort_by_key(|source| !source.is_noise()));
    lines.sort_by(|_, one, _, other| other.odds.total_cmp(&one.odds));
    lines.into_values().collect()
}

/// Leaves only the one line of noise among `suspects`, if pinning it alone gives the reference's
/// frames. That saves a search of the hash seed and the weights, which most Pythons have.
fn acquit_set_aside(control: &Control, suspects: &mut Vec<SuspectLine>) -> Step<()> {
    // A set-aside draw may steer a choice, through a set or a stream, and so agree by luck.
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

/// The reference's spec, with no pins but on `sources`.
fn pinning_only(control: &Control, sources: &[&Source]) -> Spec {
    let mut spec = control.reference().spec.clone();
    spec.pins.draws = sources.iter().map(|it| (it.key.stream, Some(it.key.chain))).collect();
    spec
}

/// The binary search: the index of the first suspect that moves frames, and those frames.
fn first_guilty(
    control: &Control,
    suspects: &[SuspectLine],
    draws: &SuspectDraws,
    facts: &mut Facts,
) -> Step<Option<(usize, FrameSet)>> {
    if suspects.len() == 1 {
        if draws.first_move.is_none() && !control.plain.unsteady.is_empty() {
            // The plain renders may have differed by the clock, which only a repeat varies.
            control.require_repeat()?;
        }
        return Ok(Some((0, draws.frames.clone())));
    }
    let (all, subject) = (sources_of(suspects), Subject::Noise(draws.origin));
    let attempts = match &draws.first_move {
        Some((attempt, _)) => vec![*attempt],
        None => {
            let picks = [control.first_picks(&all), control.middle_picks(&all, &[])].concat();
            picks.into_iter().map(Attempt::first).collect()
        }
    };
    for attempt in attempts {
        let mut moved_by_first = |count: usize| -> Step<FrameSet> {
            let sources = sources_of(&suspects[..count]);
            let keys = keys_of(&sources);
            let Some((_, moved)) = control.attempt(&keys, subject, attempt, facts)? else {
                return Ok(FrameSet::default());
            };
            if moved.is_empty() && !sources.iter().any(|it| it.may_be_a_choice()) {
                control.note_test(keys, &moved, facts);
            }
            Ok(moved)
        };
        let (mut low, mut high) = (0, suspects.len());
        let mut known = draws.first_move.as_ref().map(|it| it.1.clone());
        while high - low > 1 {
            let middle = low + split(&suspects[low..high]);
            match moved_by_first(middle)? {
                moved if moved.is_empty() => low = middle,
                moved => (high, known) = (middle, Some(moved)),
            }
        }
        // The line at `low` needs no trial of its own if nothing else can have made the plain
        // renders differ.
        let is_by_elimination = !sources_of(&suspects[..low]).iter().any(|it| it.may_be_a_choice())
            && !control.plain.repeats.iter().any(|trial| trial.trace.reads_time)
            && control.pinned.unsteady.is_empty()
            && control.pins_all_loose()
            && suspects[low].sources[0].is_noise();
        let known = known.or(is_by_elimination.then(|| draws.frames.clone()));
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
    Ok(control.repeatable_effect(&suspects[place].sources)?.map(|(_, moved)| (place, moved)))
}

/// Where to split two or more suspects, so that each part has about half of the odds.
fn split(suspects: &[SuspectLine]) -> usize {
    let half = suspects.iter().map(|it| it.odds).sum::<f64>() / 2.0;
    let middle_of = |sum: &mut f64, odds| Some(std::mem::replace(sum, *sum + odds) + odds / 2.0);
    let middles = suspects.iter().map(|it| it.odds).scan(0.0, middle_of);
    middles.take_while(|&middle| middle < half).count().clamp(1, suspects.len() - 1)
}

/// Pins the culprits from `start` on, and nothing else. If that gives the reference's frames, a fix
/// there is enough. Returns whether the search is over.
fn confirm(control: &Control, start: usize, has_more: bool, facts: &mut Facts) -> Step<bool> {
    let (reference, culprits) = (control.reference(), &mut facts.draws.culprits[start..]);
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
            control.evidence.known(&spec).is_none() && control.evidence.counted().count() >= most;
        if is_spent && culprits.len() == 1 && !control.design.thorough {
            facts.gaps.untested.extend(has_more.then_some(Untested::OtherUnseededDraws));
            return Ok(true);
        }
        if !control.moved(control.evidence.trial(spec)?)?.is_empty() {
            return control.require_repeat().map(|()| false);
        }
    }
    let count = culprits.len();
    culprits.iter_mut().for_each(|culprit| culprit.pinning_mends = Some(count));
    Ok(true)
}
