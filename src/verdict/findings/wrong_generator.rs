//! `wrong-generator`: one generator has the seed, and another draws the noise.

use super::blame::{self, Cause};
use super::{Code, Rule};
use crate::verdict::{Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "wrong-generator",
    summary: "one generator has the seed, and another draws the noise",
    explanation: "`torch.manual_seed` seeds only the default generators, and a `torch.Generator` \
        serves only the draws that it is passed to. The renderer seeds one and draws from the \
        other.\n\n\
        Pass the seeded generator to the draw, or seed the one that the draw uses.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = blame::without_seed(facts).into_iter().filter_map(|(blame, cause)| {
        let Cause::WrongGenerator(has_seed) = cause else { return None };
        let message = "the seed goes to one generator, and the noise comes from another";
        let finding = blame
            .at_draw(Code::WrongGenerator, Level::Error, message)
            .see(
                blame.culprit.trace.seeding_of(has_seed),
                format!("{} gets the seed", has_seed.name),
            )
            .help(format!("draw from the seeded {}, or seed this one too", has_seed.name));
        Some(finding)
    });
    found.collect()
}
