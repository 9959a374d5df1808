//! `unsteady-encoder`: a video encoder makes other frames of equal ones.

use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::UnsteadyEncoder;

pub const RULE: Rule = Rule {
    summary: "the video's encoder does not repeat, though the renderer does",
    explanation: "Two renders gave an encoder equal frames and equal settings, and its files decode to \
        different frames. x264 does that within one process on some processors. No draw is at \
        fault, so the check goes by what the encoder was given.\n\n\
        If the files must repeat too, give x264 the parameter `cpu-independent=1`, or save the \
        frames without loss.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found =
        facts.repeats.unsteady_encoder.iter().map(|&UnsteadyEncoder { codec, chain, trials }| {
            let [first, later] = trials;
            Finding::new(Code::UnsteadyEncoder, Level::Warning, RULE.summary)
                .at(chain, format!("encodes with {codec}"))
                .proof(format!(
                    "renders {first} and {later} gave it equal frames, and their videos differ"
                ))
                .help(
                    "give x264 the parameter `cpu-independent=1`, or save the frames without loss",
                )
        });
    found.collect()
}
