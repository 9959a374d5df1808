//! `train-mode`: dropout or the like is on at inference.

use super::{Code, Facts, Finding, Level, Rule, Verdict, blame, remedies};
use crate::trace::{Origin, Source, Trace};

pub const RULE: Rule = Rule {
    summary: "dropout or the like is on at inference",
    explanation: "A layer that draws only in training is drawing. Such layers take no generator, \
        so seeding a private one does not reach them. It is an error if the draw escapes the \
        seed, and otherwise a warning: the frames repeat, but are not what the model should give.\n\n\
        Call `.eval()` on the model before it renders or is exported. If the dropout is meant, \
        seed the default generator as well, and waive the warning with `--allow train-mode`.",
    find,
};

/// Parts of the names of torch's functions that draw only in training.
const REGULARISERS: [&str; 6] = ["dropout", "rrelu", "attention", "lstm", "gru", "rnn"];

/// Stochastic depth is no function of torch's, so it is known by the name of the one that draws.
const STOCHASTIC_DEPTH: [&str; 2] = ["drop_path", "stochastic_depth"];

pub fn is_regulariser(trace: &Trace, source: &Source) -> bool {
    let (api, site) = (trace.api_of(source), trace.chain_of(source).site());
    // What follows the function is the name that a graph's author gave its node.
    let function = api.split(' ').next().unwrap_or_default();
    REGULARISERS.iter().any(|name| function.contains(name))
        || site.is_some_and(|site| STOCHASTIC_DEPTH.contains(&&*site.function))
}

fn find(facts: &Facts) -> Vec<Finding> {
    let escaping = blame::blames(facts, Clone::clone).filter(|blame| {
        blame.culprit.origin == Origin::Unseeded
            && is_regulariser(blame.culprit.trace, blame.culprit.source())
    });
    let found = escaping.map(|blame| {
        let api = blame.culprit.trace.api_of(blame.culprit.source());
        blame.at_draw(Code::TrainMode, Level::Error, &message(api)).help(help(api))
    });
    let errors: Vec<_> = found.collect();
    if errors.is_empty() { active(facts).into_iter().collect() } else { errors }
}

/// The first such layer that draws in a render which trains nothing. One `.eval()` mends them all.
fn active(facts: &Facts) -> Option<Finding> {
    let trace = &facts.first.trace;
    if trace.trains || Verdict::of(facts) == Verdict::Deterministic {
        return None;
    }
    let source = trace.noise().find(|it| is_regulariser(trace, it) && !facts.draws.is_idle(it))?;
    let api = trace.api_of(source);
    let finding = Finding::new(Code::TrainMode, Level::Warning, message(api))
        .at_source(trace, source)
        .remedies(remedies::for_draw(facts, trace, source))
        .proof("it draws while the frames are rendered, which it does only in training mode")
        .help(help(api));
    Some(finding)
}

fn message(api: &str) -> String {
    format!("`{api}` is in training mode")
}

fn help(api: &str) -> &'static str {
    if api.contains("attention") {
        "pass `dropout_p=0` at inference; `.eval()` alone does not do that"
    } else {
        "call `.eval()` on the model before it renders or is exported"
    }
}
