//! `train-mode`: dropout or the like is on at inference, and escapes the seed.

use super::{Code, Rule, blame};
use crate::trace::{Origin, Source, Trace};
use crate::verdict::{Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "train-mode",
    summary: "dropout or the like is on at inference, and escapes the seed",
    explanation: "A layer that draws only in training is drawing. Such layers take no generator, \
        so seeding a private one does not reach them.\n\n\
        Call `.eval()` on the model before it renders or is exported. If the dropout is meant, \
        seed the default generator as well.",
    find,
};

/// Parts of the names of torch's functions that draw only in training.
const REGULARISERS: [&str; 6] = ["dropout", "rrelu", "attention", "lstm", "gru", "rnn"];

/// Stochastic depth is no function of torch's, so it is known by the name of the one that draws.
const STOCHASTIC_DEPTH: [&str; 2] = ["drop_path", "stochastic_depth"];

pub fn is_regulariser(trace: &Trace, source: &Source) -> bool {
    let api = trace.api_of(source);
    REGULARISERS.iter().any(|name| api.contains(name))
        || trace
            .chain_of(source)
            .site()
            .is_some_and(|site| STOCHASTIC_DEPTH.contains(&&*site.function))
}

fn find(facts: &Facts) -> Vec<Finding> {
    let escaping = blame::blames(facts, Clone::clone).filter(|blame| {
        blame.culprit.origin == Origin::Unseeded
            && is_regulariser(blame.culprit.trace, blame.culprit.source())
    });
    let found = escaping.map(|blame| {
        let api = blame.culprit.trace.api_of(blame.culprit.source());
        let help = if api.contains("attention") {
            "pass `dropout_p=0` at inference; `.eval()` alone does not do that"
        } else {
            "call `.eval()` on the model before it renders or is exported"
        };
        blame
            .at_draw(Code::TrainMode, Level::Error, &format!("`{api}` is in training mode"))
            .help(help)
    });
    found.collect()
}
