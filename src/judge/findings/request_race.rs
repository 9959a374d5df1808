//! `request-race`: a request's frames depend on another that runs at the same time.

use super::{Code, Facts, Finding, Level, Rule};
use crate::base::listed;
use crate::facts::RequestRace;

pub const RULE: Rule = Rule {
    summary: "requests that run at once change each other's frames",
    explanation: "A request gives other frames beside another than it does alone. If the draws \
        differ, the requests share a generator, such as the global one that `torch.manual_seed` \
        seeds. If they are equal, the requests share something else: a pipeline's scheduler, a \
        buffer or a global. `--concurrent` looks for this.\n\n\
        Give each request its own generator and its own scheduler, or hold a lock around the render.",
    find,
};

const MOST_SEEDS: usize = 4;

fn find(facts: &Facts) -> Vec<Finding> {
    let Some(race) = &facts.repeats.race else { return Vec::new() };
    let RequestRace { requests, differing, frames, has_failed, trace, draw, shares_generator } =
        race;
    let finding =
        Finding::new(Code::RequestRace, Level::Error, RULE.summary).frames(frames.clone());
    let effect = match (has_failed, &differing[..]) {
        (true, _) => "one fails, and none does alone".to_owned(),
        (_, [seed]) => format!("the one with seed {seed} differs from the same request alone"),
        (_, seeds) => {
            format!("those with seeds {} differ from themselves alone", listed(seeds, MOST_SEEDS))
        }
    };
    let proof = format!("of {requests} requests at once, {effect}");
    let Some(source) = draw else {
        let message = format!("{}, though the draws are equal", RULE.summary);
        let help = "the state is shared elsewhere: give each request its own scheduler and \
                    buffers, or hold a lock around the render";
        let raised = trace.raised.filter(|_| *has_failed).and_then(|id| trace.chain(id));
        return vec![
            Finding { message, ..finding }
                .at(raised, "raises an error only beside other requests")
                .proof(proof)
                .help(help),
        ];
    };
    let stream = trace.stream_of(source);
    let (label, help) = match shares_generator {
        true => (
            "which the requests share",
            "make a generator for each request from its own seed, and pass it to every draw",
        ),
        false => (
            "which gets its seed from what the requests share",
            "keep the seed in the request's own variables",
        ),
    };
    let finding = finding
        .at(trace.chain_of(source), format!("draws from {}, {label}", stream.name))
        .see(trace.seeding_of(stream), "it is seeded here")
        .proof(format!("{proof}; this draw gives other values than it does for the requests alone"))
        .help(help);
    vec![finding]
}
