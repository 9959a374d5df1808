//! `unseeded-draw`: a draw escapes the seed.

use std::collections::HashSet;

use super::{Code, Rule, blame, train_mode};
use crate::trace::Origin;
use crate::verdict::{Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "unseeded-draw",
    summary: "a draw escapes the seed",
    explanation: "The seed controls some of the noise, and this draw uses a generator that changes \
        from run to run. Typical places are a scheduler's step or a VAE's sample that is not given \
        the generator, and a draw made before the seeding. Pass it the seeded generator, or seed \
        earlier.\n\n\
        It is only a warning for a draw of a few values that moved no frame at the points of its \
        range that were tried: such a draw may still steer a branch for a value in between.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let leaks = blame::beside_seed(facts, Origin::Unseeded).into_iter();
    let leaks = leaks
        .filter(|blame| !train_mode::is_regulariser(blame.culprit.trace, blame.culprit.source()))
        .map(|blame| {
            blame.at_draw(Code::UnseededDraw, Level::Error, "this draw escapes the seed").help(
                blame.help("pass it the seeded generator, or seed its generator before it draws"),
            )
        });
    leaks.chain(beside_unsteady_files(facts)).chain(idle_choices(facts)).collect()
}

fn beside_unsteady_files(facts: &Facts) -> Option<Finding> {
    let (trace, files) = (&facts.first.trace, facts.unsteady_files.join(" and "));
    let unseeded = facts.origins.noise(trace, Origin::Unseeded);
    let source = unseeded
        .into_iter()
        .filter(|it| !it.is_key() && !files.is_empty())
        .max_by_key(|it| it.values)?;
    let message = format!("this draw escapes the seed, and may be why {files} does not repeat");
    let finding = Finding::new(Code::UnseededDraw, Level::Warning, message)
        .at(trace.chain_of(source), format!("draws from {}", trace.stream_of(source).name))
        .proof(format!("the frames repeat, and the bytes of {files} do not"))
        .help("pass it the seeded generator, or seed its generator before it draws");
    Some(finding)
}

/// Where no seed was varied, every culprit is a leak, and dropout may well be meant.
pub fn without_any_seed(facts: &Facts) -> Vec<Finding> {
    let leaks = blame::blames(facts, Clone::clone).map(|blame| {
        blame
            .at_draw(Code::UnseededDraw, Level::Error, "this draw changes from run to run")
            .help(blame.help("seed its generator before it draws"))
    });
    leaks.collect()
}

fn idle_choices(facts: &Facts) -> Vec<Finding> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for trace in &facts.references {
        for source in facts.origins.noise(trace, Origin::Unseeded) {
            if source.may_be_a_choice()
                && !source.is_key()
                && seen.insert(source.key.chain)
                && facts.is_idle(source)
            {
                let message = "this draw escapes the seed, and may steer a branch";
                let finding = Finding::new(Code::UnseededDraw, Level::Warning, message)
                    .at(
                        trace.chain_of(source),
                        format!("draws from {}", trace.stream_of(source).name),
                    )
                    .proof("it changed no frame for the values that were tried")
                    .help("seed it, or waive this with `--allow` if it cannot affect the output");
                found.push(finding);
            }
        }
    }
    found
}
