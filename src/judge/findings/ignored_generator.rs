//! `ignored-generator`: a function is given a generator, and draws from the global one.

use super::{Code, Facts, Finding, Level, Rule, is_regulariser, remedies};
use crate::judge::HELPERS_DRAW;
use crate::protocol::{Id, Scope};
use crate::trace::{Origin, Source};

pub const RULE: Rule = Rule {
    summary: "a function is given a generator, and draws from the global one",
    explanation: "The frames repeat, because the global generator is seeded too. That hides a \
        leak: a caller who passes only the generator, as a library's users do, gets other frames \
        in every run.\n\n\
        Pass the generator on to the draw.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let trace = &facts.first.trace;
    let is_suspect = |source: &&Source| {
        trace.stream_of(source).is_global()
            && !is_regulariser(trace, source)
            && !facts.draws.is_idle(source)
    };
    let seeded = facts.draws.origins.noise(trace, Origin::Seeded);
    seeded.into_iter().filter(is_suspect).filter_map(|source| of_draw(facts, source)).collect()
}

fn of_draw(facts: &Facts, source: &Source) -> Option<Finding> {
    let trace = &facts.first.trace;
    let (stream, chain) = (trace.stream_of(source), trace.chain_of(source));
    let given = |scope: &Scope| {
        let mut generators = remedies::seeded_generators(facts, scope, stream);
        generators.find(|(held, _)| held.is_parameter).map(|(held, _)| held.name.clone())
    };
    let mut holders = chain.sites.iter().zip(&chain.scopes);
    let (holder, name) = holders.find_map(|(site, scope)| Some((site, given(scope)?)))?;
    let (helpers, function) = (chain.helpers(), &holder.function);
    let mut finding = Finding::new(Code::IgnoredGenerator, Level::Warning, RULE.summary)
        .at_sites(&chain.sites[helpers..], format!("draws from {}", stream.name))
        .see_site(Some(holder), format!("has `{name}`, and does not pass it on"))
        .see_site(chain.sites[..helpers].first(), HELPERS_DRAW)
        .see_own(trace.seeding_of(stream), "this seeding hides the leak")
        .proof(format!("`{function}` was given a seeded `{name}`, and the draw did not use it"))
        .help(format!("pass `{name}` to the draw"))
        .remedies(vec![remedies::passing_generator(facts, trace, source)]);
    finding.node.clone_from(&chain.node);
    finding.repair.cause = Some(Id::default().with(&holder.file).with(function));
    Some(finding)
}
