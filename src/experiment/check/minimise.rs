//! Narrows an effect down to the lines that cause it. Each proof is a trial in which only those lines
//! had other values.

use indexmap::IndexMap;

use super::control::Control;
use super::lab::Lab;
use super::vary::{Outcome, Until, Variation, moved_in};
use crate::experiment::evidence::Step;
use crate::experiment::search::smallest_part;
use crate::facts::{Culprit, Effect, Factor, Note, Topic, UninitialisedMemory, Untested};
use crate::frames::{Distance, FrameSet};
use crate::judge::is_regulariser;
use crate::protocol::{Fate, Id, Role, Site};
use crate::trace::{Origin, Source, reseeded};
use crate::trial::Level;

/// The most lines that are named. Each costs renders, and a user will check again after these.
const MOST_CULPRITS: usize = 8;

/// The factors of one line.
#[derive(Clone)]
struct Line {
    factors: Vec<Factor>,
    /// Lines that the same fix mends make one finding.
    fix: Fix,
}

/// What would have to be edited: the lack of any seeding, one seeding, the weights of one stream, a
/// model's mode, a workflow's node, or one call chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fix {
    NoSeeding,
    Seeding(Id),
    Weights(Id),
    TrainMode(Id),
    Node(Id),
    Chain(Id),
}

/// A line that moves the output.
pub struct Proof<'e> {
    pub factors: Vec<Factor>,
    /// Those of other lines that the same fix mends. They were not tested by themselves.
    pub same_cause: Vec<Factor>,
    pub effect: Effect<'e>,
    frames: FrameSet,
    /// False if the effect needs other lines too, which have a proof each.
    is_alone: bool,
}

/// The guilty lines of a variation.
#[derive(Default)]
pub struct Proofs<'e> {
    pub found: Vec<Proof<'e>>,
    /// Whether its other lines were shown to move nothing.
    pub is_complete: bool,
}

/// Finds the guilty lines among those of `variation`, one after another, until the rest move nothing.
/// `outcomes` are those of the whole variation, which was tried at `first_levels`.
pub fn minimise<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    variation: &Variation,
    first_levels: &[Level],
    mut outcomes: Vec<Outcome<'e>>,
) -> Step<Proofs<'e>> {
    let mut lines = lines_of(lab, control, variation);
    let mut proofs = Proofs::default();
    loop {
        let moving = outcomes.iter().filter(|outcome| outcome.effect.moves_anything());
        let Some(widest) = moving.rev().max_by_key(|outcome| outcome.effect.moved.len()) else {
            proofs.is_complete = lines.is_empty() || !outcomes.is_empty();
            return Ok(proofs);
        };
        let mut effect = widest.effect.clone();
        let guilty = smallest_part(&lines, |part| {
            let tried = control.try_level(lab, &variation.with(factors_of(part)), widest.level)?;
            let moving = tried.filter(Effect::moves_anything);
            Ok(moving.map(|smaller| effect = smaller).is_some())
        })?;
        let frames =
            if guilty.len() == lines.len() { moved_in(&outcomes) } else { effect.moved.clone() };

        lines.retain(|line| guilty.iter().all(|other| other.factors != line.factors));
        for line in &guilty {
            let mended = Vec::from_iter(lines.extract_if(.., |other| other.fix == line.fix));
            proofs.found.push(Proof {
                factors: line.factors.clone(),
                same_cause: factors_of(&mended),
                effect: effect.clone(),
                frames: frames.clone(),
                is_alone: guilty.len() == 1,
            });
        }
        if proofs.found.len() >= MOST_CULPRITS && !lines.is_empty() {
            let origin = origin_of(variation.topic);
            lab.note(Note::Untested(Untested::MoreCulprits(origin, MOST_CULPRITS)));
            return Ok(proofs);
        }
        let rest = variation.with(factors_of(&lines));
        outcomes = control.vary(lab, &rest, first_levels, Until::AnyMoved)?;
    }
}

fn origin_of(topic: Topic) -> Origin {
    if let Topic::Draws(origin) = topic { origin } else { Origin::Unseeded }
}

fn factors_of(lines: &[Line]) -> Vec<Factor> {
    lines.iter().flat_map(|line| line.factors.iter().cloned()).collect()
}

/// Groups the factors by line, in the order that they came.
fn lines_of(lab: &Lab, control: &Control, variation: &Variation) -> Vec<Line> {
    let trace = &control.reference.trace;
    let is_seedless = lab.facts().frames.with_seed.is_empty();
    let replaced = control.origins.replaced_seeds(trace);
    let place = |site: &Site| (site.file.clone(), site.line);
    let mut lines = IndexMap::new();
    for factor in &variation.factors {
        let source = factor.source_key().and_then(|key| trace.source(key));
        let (fix, key) = match (factor, source) {
            (_, Some(source)) => {
                let (stream, chain) = (trace.stream_of(source), trace.chain_of(source));
                let has_no_seed = is_seedless && source.role != Role::Setup;
                let is_leak = variation.topic == Topic::Draws(Origin::Unseeded);
                let node = chain.node.as_ref().filter(|_| is_leak && source.role == Role::Noise);
                let fix = match stream.chain {
                    _ if let Some(node) = node => Fix::Node(Id::default().with(&node.id)),
                    Some(seeding) if has_no_seed => Fix::Seeding(seeding),
                    None if has_no_seed && stream.by.is_none() => Fix::NoSeeding,
                    _ if source.role == Role::Weights => Fix::Weights(stream.id),
                    _ if is_leak && is_regulariser(trace, source) => Fix::TrainMode(stream.id),
                    _ => Fix::Chain(chain.id),
                };
                // The line that overwrites a seed is to blame for all the draws that follow. The
                // layers that one line builds count as one, and so do those that one line runs.
                let is_overwritten = has_no_seed && replaced.contains_key(&stream.id);
                let is_of_layers = source.role == Role::Weights || matches!(fix, Fix::TrainMode(_));
                let key = match chain.site() {
                    // Any of them that a trial leaves out would have other values there too.
                    _ if is_leak && source.role == Role::Weights && !source.altered => {
                        (Fix::NoSeeding, None, true)
                    }
                    _ if is_overwritten && stream.chain.is_some() => (fix, None, false),
                    Some(site) if is_of_layers => {
                        (fix, Some(place(site)), source.had(Fate::Replaced))
                    }
                    _ => (Fix::Chain(chain.id), None, false),
                };
                (fix, key)
            }
            (&Factor::Memory(chain), _) => (Fix::Chain(chain), (Fix::Chain(chain), None, false)),
            _ => continue,
        };
        let line = lines.entry(key).or_insert(Line { factors: Vec::new(), fix });
        line.factors.push(factor.clone());
    }
    lines.into_values().collect()
}

impl<'e> Proof<'e> {
    /// Its note. `pinning_mends` is how many culprits make the output repeat when they alone are held.
    pub fn into_note(self, pinning_mends: Option<usize>) -> Option<Note<'e>> {
        let Effect { base, varied, topic, sizes, moved_files, .. } = self.effect;
        let (trace, trials, frames) = (&base.trace, [base.number, varied.number], self.frames);
        if let Factor::Memory(chain) = self.factors[0] {
            return Some(Note::Memory(UninitialisedMemory {
                chain: trace.chain(chain)?,
                frames,
                trials,
            }));
        }
        let sources_of = |factors: &[Factor]| -> Vec<&'e Source> {
            factors.iter().filter_map(|factor| trace.source(factor.source_key()?)).collect()
        };
        let mut sources = sources_of(&self.factors);
        sources.sort_by_key(|source| !source.is_noise());
        let seeded_anew = reseeded(trace, &varied.trace);
        let is_derived = |source: &&Source| {
            let stream = trace.stream_of(source);
            let is_later = stream.position > sources[0].position && stream.by.is_some();
            is_later && !stream.entropy && seeded_anew.contains(&stream.id)
        };
        Some(Note::Culprit(Culprit {
            derived: trace.noise().filter(is_derived).collect(),
            trace,
            sources,
            same_cause: sources_of(&self.same_cause),
            origin: origin_of(topic),
            files: if frames.is_empty() { moved_files } else { Vec::new() },
            frames,
            size: Distance::worst(sizes.iter().copied()),
            trials,
            alone: self.is_alone,
            pinning_mends,
        }))
    }
}
