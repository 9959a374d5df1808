//! `unseeded-draw`: a draw escapes the seed.

use std::collections::HashSet;

use super::blame::{self, Blame};
use super::{Code, Facts, Finding, Level, Rule, is_regulariser};
use crate::trace::Origin;

pub const RULE: Rule = Rule {
    summary: "a draw escapes the seed",
    explanation: "The seed controls some of the noise, and this draw uses a generator that changes \
        from run to run. Typical places are a scheduler's step or a VAE's sample that is not given \
        the generator, and a draw made before the seeding. Pass it the seeded generator, or seed \
        earlier.\n\n\
        It is only a warning for a draw of a few values that moved no frame at the points of its \
        range that were tried: such a draw may still steer a branch for a value in between.",
    find,
};

const PASS_THE_GENERATOR: &str =
    "pass it the seeded generator, or seed its generator before it draws";

fn find(facts: &Facts) -> Vec<Finding> {
    let leak = |blame: Blame| {
        let is_train_mode = is_regulariser(blame.culprit.trace, blame.culprit.source());
        let message = match blame.late_seeding() {
            Some(_) => "this draw is made before its generator gets the seed",
            None => "this draw escapes the seed",
        };
        let finding = blame.at_draw(Code::UnseededDraw, Level::Error, message);
        (!is_train_mode).then(|| finding.help(blame.help(PASS_THE_GENERATOR)))
    };
    let leaks = blame::beside_seed(facts, Origin::Unseeded).into_iter().filter_map(leak);
    leaks.chain(beside_unsteady_files(facts)).chain(idle_choices(facts)).collect()
}

/// A warning at the largest unseeded draw, where the frames repeat and an undecoded output does not.
fn beside_unsteady_files(facts: &Facts) -> Option<Finding> {
    let (trace, files) = (&facts.first.trace, facts.repeats.unsteady_files.join(" and "));
    let unseeded = facts.draws.origins.noise(trace, Origin::Unseeded);
    let suspects = unseeded.into_iter().filter(|it| !it.is_key() && !files.is_empty());
    let source = suspects.max_by_key(|it| it.values)?;
    let message = format!("this draw escapes the seed, and may be why {files} does not repeat");
    let finding = Finding::new(Code::UnseededDraw, Level::Warning, message)
        .at_source(trace, source)
        .proof(format!("the frames repeat, and the bytes of {files} do not"))
        .help(PASS_THE_GENERATOR);
    Some(finding)
}

/// The findings for a check that varied no seed. Every culprit is then a leak, dropout included.
pub fn without_any_seed(facts: &Facts) -> Vec<Finding> {
    let leaks = blame::blames(facts, Clone::clone).map(|blame| {
        blame
            .at_draw(Code::UnseededDraw, Level::Error, "this draw changes from run to run")
            .help(blame.help("seed its generator before it draws"))
    });
    leaks.collect()
}

/// A warning for each small unseeded draw that moved no frame at the values that were tried.
fn idle_choices(facts: &Facts) -> Vec<Finding> {
    // A draw that moves only an undecoded file has its own finding.
    let guilty = facts.draws.culprits.iter().flat_map(|culprit| &culprit.sources);
    let mut seen: HashSet<_> = guilty.map(|source| source.key.chain).collect();
    let mut found = Vec::new();
    for trace in &facts.draws.references {
        let mut choices = facts.draws.origins.noise(trace, Origin::Unseeded);
        choices.retain(|it| it.may_be_a_choice() && !it.is_key() && seen.insert(it.key.chain));
        found.extend(choices.into_iter().filter(|it| facts.draws.is_idle(it)).map(|source| {
            let message = "this draw escapes the seed, and may steer a branch";
            Finding::new(Code::UnseededDraw, Level::Warning, message)
                .at_source(trace, source)
                .proof("it changed no frame for the values that were tried")
                .help("seed it, or waive this with `--allow` if it cannot affect the output")
        }));
    }
    found
}
