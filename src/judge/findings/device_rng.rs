//! `device-rng`: noise comes from a CUDA generator.

use super::{Code, Facts, Finding, Level, Rule, Verdict};

pub const RULE: Rule = Rule {
    summary: "noise comes from a CUDA generator",
    explanation: "A CUDA generator gives other numbers than a CPU generator with the same seed, \
        and which value lands where can depend on the GPU's size. The same seed may therefore give \
        other frames on another GPU model. Only `record` says so, unless the finding is denied.\n\n\
        To make the noise portable, draw it from a CPU generator and move it to the GPU.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let trace = &facts.first.trace;
    let on_gpu = trace.noise().find(|source| source.device.starts_with("cuda"));
    let found = on_gpu.filter(|_| Verdict::of(facts) != Verdict::Deterministic).map(|source| {
        Finding::new(Code::DeviceRng, Level::Note, "the noise may differ on another GPU model")
            .at_source(trace, source)
            .help("for the same noise everywhere, draw on the CPU and move it to the GPU")
    });
    found.into_iter().collect()
}
