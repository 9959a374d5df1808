//! `clock-seed`: a seed may have been made from the date or the hour.

use super::{Code, Facts, Finding, Level, Rule};

pub const RULE: Rule = Rule {
    summary: "a seed may come from the clock",
    explanation: "The program read the clock, and then seeded a generator with a value that is not \
        the probe's seed, and is not made from that by a constant, a count, a draw or a hash that was \
        seen. A seed that holds the date or the hour is the same in every repeat and different \
        tomorrow. The renderer always gets the true time, so no trial can show that, and the verdict \
        is `inconclusive`.\n\n\
        Make the value from the seed alone. If it is so already, pass `--trust clock`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let findings = facts.clock_seeds.iter().map(|found| {
        Finding::new(Code::ClockSeed, Level::Warning, RULE.summary)
            .at(found.seeding, "seeds a generator with a value that nothing else explains")
            .see(found.reading, "the clock was read here before")
            .help("make the value from the seed alone; if it is so already, pass `--trust clock`")
    });
    findings.collect()
}
