//! `call-order`: a later call in one process differs from the first.

use itertools::Itertools;

use super::blame::help_at;
use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::{CallOrder, KeptNoise};
use crate::protocol::{InputWrite, Kept};
use crate::trial::{LaterFailure, calls_with};

pub const RULE: Rule = Rule {
    summary: "the frames depend on what was rendered before",
    explanation: "A seed repeats in a fresh process, and gives other frames after an earlier call, \
        as it would in a server. If the draws differ, the renderer keeps a generator or the noise \
        itself. If they are equal, it keeps something else: a cache of steps, a counter, or an \
        adapter that was fused and not undone. A ComfyUI node may also write into an input that is cached. A later call that raises, crashes or hangs has this \
        finding too. It is only a warning where the frames agree and a later call skips a draw.\n\n\
        Seed the generator and draw the noise anew in every call, and put back whatever a call \
        changes.",
    find,
};

/// How many of the things that changed are named.
const MOST_NAMES: usize = 4;

fn find(facts: &Facts) -> Vec<Finding> {
    let failure = facts.repeats.later_failure.map(|it| of_later_failure(Code::CallOrder, it));
    failure.into_iter().chain(of_other_frames(facts)).collect()
}

/// The finding for a call that fails after others, which a comparison gives too.
pub fn of_later_failure<C: Copy + PartialEq>(code: C, failure: &LaterFailure) -> Finding<C> {
    let LaterFailure { call, how, last_words, site } = failure;
    let last_words = last_words.iter().map(|line| format!(": {}", line.trim())).join("");
    let finding = Finding::new(code, Level::Error, "the renderer fails after earlier calls")
        .proof(format!("a first call works, and call {call} of one process {how}{last_words}"))
        .help(
            "free or set back whatever a call leaves behind, such as memory, a lock or a counter",
        );
    match site {
        Some(site) => finding.at_sites(std::slice::from_ref(site), "raises in a later call"),
        None => finding,
    }
}

fn of_other_frames(facts: &Facts) -> Option<Finding> {
    let order = facts.repeats.call_order.as_ref()?;
    let CallOrder { seed, after, frames, noise, .. } = order;
    let level = if frames.is_empty() { Level::Warning } else { Level::Error };
    let finding = Finding::new(Code::CallOrder, level, RULE.summary).frames(frames.clone());
    let (calls, changed) = (calls_with(after), facts.name_of(frames));
    let proof = format!("after {calls}, seed {seed} differs from its first call in {changed}");
    let proof = match order.rerun {
        Some(node) => format!(
            "run again while the nodes before it come from the cache, node {node} changes {changed}"
        ),
        None => proof,
    };
    Some(match noise {
        Some(noise) if frames.is_empty() => {
            let message =
                "the frames may depend on noise that is kept from the first call".to_owned();
            let proof = format!("after {calls}, seed {seed} does not draw what its first call did");
            of_noise(Finding { message, ..finding }.proof(proof), order, noise)
        }
        Some(noise) => of_noise(finding.proof(proof + ", and draws other noise"), order, noise),
        None if let Some(write) = guilty_write(order) => {
            of_write(finding.proof(proof), order, write)
        }
        None => of_state(finding, &proof, order),
    })
}

fn of_noise(finding: Finding, order: &CallOrder, noise: &KeptNoise) -> Finding {
    let &KeptNoise { draw, seeding, is_skipped, used_up_by } = noise;
    if let Some(once) = used_up_by {
        return finding
            .at_sites(
                once.own_sites(),
                "draws only in the first call, which shifts all later noise",
            )
            .see(draw, "the noise is drawn here")
            .see_own(seeding, "its generator is seeded here")
            .help("build this part before the seeding, or seed again after it");
    }
    if is_skipped {
        let label = "draws only in the first call, so its noise is kept";
        return finding.at(draw, label).help("draw the noise anew in every call");
    }
    finding
        .at(draw, "draws from another state of its generator in a later call")
        .see(seeding, "its generator is seeded here")
        .help(help_at(
            order.trace,
            draw,
            "seed the generator anew in every call, from the seed alone",
        ))
}

/// The write into a cached value that explains a node's rerun: its own, or else any if nothing is kept.
fn guilty_write<'e>(&CallOrder { trace, rerun, .. }: &CallOrder<'e>) -> Option<&'e InputWrite> {
    let (node, writes) = (rerun?, &trace.input_writes);
    let any = writes.first().filter(|_| !trace.kept.iter().any(Kept::is_telling));
    writes.iter().find(|write| write.node == node).or(any)
}

fn of_write(finding: Finding, order: &CallOrder, write: &InputWrite) -> Finding {
    let message = "a node writes into its input, which ComfyUI keeps for the next run".to_owned();
    let chain = write.chain.and_then(|id| order.trace.chain(id));
    Finding { message, ..finding }
        .at(chain, format!("changes the cached `{}`", write.input))
        .help(format!("work on a copy of `{}`, such as a tensor's `clone()`", write.input))
}

fn of_state(finding: Finding, proof: &str, CallOrder { trace, .. }: &CallOrder) -> Finding {
    let message = format!("{}, though the draws are equal", RULE.summary);
    let mut finding = Finding { message, ..finding };
    let likeliest = likeliest(&trace.kept);
    if likeliest.is_empty() {
        let help = "look for a cache or a counter that a call leaves behind, also in native code";
        return finding.proof(format!("{proof}; no change in its state was seen")).help(help);
    }
    for kept in likeliest.iter().take(MOST_NAMES) {
        let Some(chain) = kept.chain.and_then(|id| trace.chain(id)) else { continue };
        let verb = if kept.again { "changes" } else { "uses" };
        let label = format!("{verb} `{}`, which is kept for the next call", kept.name);
        finding = match finding.site {
            None => finding.at(chain, label),
            Some(_) => finding.see(chain, label),
        };
    }
    let names = likeliest.iter().map(|it| format!("the {} `{}`", it.holder, it.name));
    let more = likeliest.len().saturating_sub(MOST_NAMES);
    let names = names.take(MOST_NAMES).chain((more > 0).then(|| "more".to_owned())).join(", ");
    finding
        .proof(format!("{proof}; what changed between the calls: {names}"))
        .help("set it back at the start of every call, or undo it at the end")
}

/// What changed, with weights first, and what builds up before what is set once.
fn likeliest(kept: &[Kept]) -> Vec<&Kept> {
    let has_telling = kept.iter().any(Kept::is_telling);
    let chosen = kept.iter().filter(|it| it.is_telling() || !has_telling);
    chosen.sorted_by_key(|it| (!it.is_weight(), !it.again, it.chain.is_none())).collect()
}
