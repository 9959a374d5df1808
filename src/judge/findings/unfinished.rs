//! `unfinished`: the check stopped early, with these lines still under suspicion.

use super::{Code, Facts, Finding, Level, Rule, Verdict};
use crate::base::Exit;
use crate::facts::Suspect;
use crate::judge::leads;
use crate::trace::Origin;

pub const RULE: Rule = Rule {
    summary: "the check stopped early, with lines still under suspicion",
    explanation: "A bound, Ctrl-C or an error ended the renders. It is an error if they had proved \
        a fault by then, and had not yet narrowed it down to a line. Otherwise it is a note. The \
        lines that it shows are not proved guilty.\n\n\
        Run the same command with that run's `--run-dir` to go on where it stopped.",
    find,
};

const MOST_SUSPECTS: usize = 8;

fn find(facts: &Facts) -> Vec<Finding> {
    if facts.stop().is_none() {
        return Vec::new();
    }
    let has_cause = !facts.draws.culprits.is_empty()
        || !facts.memory.is_empty()
        || !facts.frames.unsteady.is_empty()
        || facts.repeats.call_order.is_some();
    let finding = match proof_of_a_fault(facts).filter(|_| !has_cause) {
        Some(proof) => {
            Finding::new(Code::Unfinished, Level::Error, "a fault is proved, and its line is not")
                .proof(proof)
        }
        None => Finding::new(Code::Unfinished, Level::Note, "these lines are only suspected"),
    };
    let finding = with_suspects(finding, facts).help("resume the check with its `--run-dir`");
    Vec::from_iter(Some(finding).filter(|found| found.proof.is_some() || !found.related.is_empty()))
}

fn proof_of_a_fault(facts: &Facts) -> Option<String> {
    let Facts { frames, repeats, seeds, .. } = facts;
    if !frames.with_unseeded.is_empty() {
        let moved = facts.name_of(&frames.with_unseeded);
        Some(format!("other values for the unseeded draws change {moved}"))
    } else if repeats.outputs > 1 || frames.vary() {
        Some(format!("two renders with seed {} differ", seeds.0))
    } else if Verdict::of(facts).exit() == Exit::Failed || !frames.outweighed.is_empty() {
        let moved = facts.name_of(&frames.with_fixed);
        Some(format!(
            "noise that is the same for every seed changes {moved}, and more than the seed does"
        ))
    } else {
        None
    }
}

fn with_suspects(mut finding: Finding, facts: &Facts) -> Finding {
    let is_convicted = |suspect: &&Suspect| {
        let mut sources = facts.draws.culprits.iter().flat_map(|culprit| culprit.all_sources());
        sources.any(|source| source.key.chain == suspect.chain.id)
    };
    for suspect in
        facts.suspects.iter().filter(|suspect| !is_convicted(suspect)).take(MOST_SUSPECTS)
    {
        let label = match suspect.origin {
            Some(Origin::Fixed) => "suspected: this draw is the same for every seed",
            Some(_) => "suspected: this draw changes from run to run",
            None => "suspected: this memory is not initialised",
        };
        finding = finding.see(suspect.chain, label);
    }
    // The leads of the first render have been overtaken once the seed is seen to move the frames.
    if facts.suspects.is_empty() && facts.frames.with_seed.is_empty() {
        for lead in leads(&facts.first.trace, facts.first.spec.seed) {
            finding = finding.see_site(lead.site.as_ref(), format!("suspected: {}", lead.message));
        }
    }
    finding
}
