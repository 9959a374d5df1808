//! Chooses the remedies for a draw, from where its generator comes and what was in scope.

use super::{Facts, is_regulariser};
use crate::judge::{Action, Call, Remedy};
use crate::protocol::{Chain, HeldGenerator, Role, Scope, Site};
use crate::trace::{Origin, Source, Stream, Trace};

/// The remedies for a draw that does not follow the seed.
pub fn for_draw(facts: &Facts, trace: &Trace, source: &Source) -> Vec<Remedy> {
    let (stream, draw) = (trace.stream_of(source), trace.chain_of(source));
    let remedy = |action, chain| remedy(facts, action, chain, stream);
    let is_fixed = facts.draws.origins.is(stream.id, Origin::Fixed);
    let mut remedies = Vec::new();
    if is_regulariser(trace, source) {
        return vec![remedy(Action::Evaluate, draw)];
    }
    if let Some(seeding) = late_seeding(facts, trace, source) {
        remedies.push(remedy(Action::SeedEarlier { seeding: calls(facts, seeding, stream) }, draw));
    }
    if let Some(maker) = facts.first.trace.maker_of(stream).filter(|_| is_made_again(facts, stream))
    {
        remedies.push(remedy(Action::ReuseGenerator, maker));
    }
    if let Some(start) = trace.seeding_of(stream).or(facts.first.trace.maker_of(stream)) {
        let mut give_seed = remedy(Action::GiveSeed { is_fixed }, start);
        if facts.first.trace.chain(start.id).is_some_and(|start| start.scopes.is_empty()) {
            borrow_scopes(&mut give_seed.calls, &calls(facts, draw, stream));
        }
        remedies.push(give_seed);
    }
    if stream.is_global() && source.role == Role::Noise {
        remedies.push(passing_generator(facts, trace, source));
    }
    if stream.is_global() && stream.chain.is_none() {
        remedies.push(remedy(Action::SeedGlobal, draw));
    }
    remedies
}

/// Whether the line that made the generator of `stream` makes others too.
pub fn is_made_again(facts: &Facts, stream: &Stream) -> bool {
    let trace = &facts.first.trace;
    let made = trace.maker_of(stream).map(|maker| maker.id);
    made.is_some() && trace.streams.iter().filter(|other| other.made == made).count() > 1
}

pub fn passing_generator(facts: &Facts, trace: &Trace, source: &Source) -> Remedy {
    let draw = trace.chain_of(source);
    let action = Action::PassGenerator { helpers: draw.helpers() };
    remedy(facts, action, draw, trace.stream_of(source))
}

/// The remedy at `chain` for the draws of `stream`.
pub fn remedy(facts: &Facts, action: Action, chain: &Chain, stream: &Stream) -> Remedy {
    let trace = &facts.first.trace;
    let has_the_seed = |source: &&Source| facts.draws.origins.is(source.key.stream, Origin::Seeded);
    let mut seeded = trace.sources.iter().filter(has_the_seed).map(|it| trace.stream_of(it));
    Remedy {
        action,
        calls: calls(facts, chain, stream),
        generator: stream.name.clone(),
        needs_own_seed: seeded.any(|other| other.library() == stream.library()),
    }
}

/// The line that gives the seed to a draw's generator, if it does so only after the draw.
pub fn late_seeding<'t>(facts: &Facts, trace: &'t Trace, source: &Source) -> Option<&'t Chain> {
    let own = trace.stream_of(source);
    let is_late = |stream: &&Stream| {
        stream.generator == own.generator
            && stream.position > source.position
            && facts.draws.origins.is(stream.id, Origin::Seeded)
    };
    let late = trace.streams.iter().find(is_late).filter(|_| own.by.is_none())?;
    trace.seeding_of(late)
}

/// The generators in `scope` that follow the seed, and that a draw from `drawn` could use instead.
pub fn seeded_generators<'s>(
    facts: &'s Facts,
    scope: &'s Scope,
    drawn: &'s Stream,
) -> impl Iterator<Item = (&'s HeldGenerator, &'s Stream)> {
    let with_stream =
        |held: &'s HeldGenerator| Some((held, facts.first.trace.stream(held.stream)?));
    scope.generators.iter().filter_map(with_stream).filter(|(_, stream)| {
        stream.library() == drawn.library()
            && !stream.is_global()
            && facts.draws.origins.is(stream.id, Origin::Seeded)
    })
}

/// The calls of a chain, with the scopes that the survey saw. Its seed is the one that no count equals.
fn calls(facts: &Facts, chain: &Chain, drawn: &Stream) -> Vec<Call> {
    let trace = &facts.first.trace;
    let chain = trace.chain(chain.id).unwrap_or(chain);
    let seeded = trace.streams.iter().filter(|it| facts.draws.origins.is(it.id, Origin::Seeded));
    let seedings = Vec::from_iter(seeded.filter_map(|stream| trace.seeding_of(stream)));
    let call = |place| {
        let mut call = bare_call(chain, place);
        let is_beside = |site: &Site| is_same_function(site, &call.site);
        let seeding = seedings.iter().find(|seeding| seeding.site().is_some_and(is_beside));
        call.seeding = seeding.map(|seeding| Box::new(bare_call(seeding, 0)));
        if let Some(scope) = chain.scopes.get(place) {
            let generator = seeded_generators(facts, scope, drawn).next();
            call.generator =
                generator.map(|(held, stream)| (held.name.clone(), stream.name.clone()));
        }
        call
    };
    let mut calls = Vec::from_iter((0..chain.sites.len()).map(call));
    // A comprehension may use all of its function's variables, and holds only those that it does.
    for inner in (0..calls.len().saturating_sub(1)).rev() {
        if calls[inner].is_in_comprehension() {
            let outer = calls[inner + 1].clone();
            calls[inner].seeds.splice(..0, outer.seeds);
            calls[inner].generator = outer.generator.or(calls[inner].generator.take());
        }
    }
    calls
}

fn bare_call(chain: &Chain, place: usize) -> Call {
    let scope = chain.scopes.get(place).cloned().unwrap_or_default();
    let callee = match place {
        0 => chain.api.clone().unwrap_or_default(),
        _ => chain.sites[place - 1].function.clone(),
    };
    Call {
        site: chain.sites[place].clone(),
        end: scope.call_end,
        callee,
        seeds: scope.seeds,
        seeding: None,
        generator: None,
        training: scope.training,
    }
}

/// Gives lines that were not seen to run the seeds that their function had at a draw.
fn borrow_scopes(calls: &mut [Call], of_draw: &[Call]) {
    for call in calls {
        if let Some(twin) = of_draw.iter().find(|twin| is_same_function(&twin.site, &call.site)) {
            call.seeds.clone_from(&twin.seeds);
        }
    }
}

fn is_same_function(one: &Site, other: &Site) -> bool {
    (&one.file, &one.function) == (&other.file, &other.function)
}
