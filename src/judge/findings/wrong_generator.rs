//! `wrong-generator`: one generator has the seed, and another draws the noise.

use super::blame::{self, LostSeed};
use super::{Code, Facts, Finding, Level, Rule};

pub const RULE: Rule = Rule {
    summary: "one generator has the seed, and another draws the noise",
    explanation: "`torch.manual_seed` seeds only the default generators, and a `torch.Generator` \
        serves only the draws that it is passed to. The renderer seeds one and draws from the \
        other.\n\n\
        Pass the seeded generator to the draw, or seed the one that the draw uses.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = blame::without_seed(facts).into_iter().filter_map(|(blame, cause)| {
        let LostSeed::WrongGenerator(has_seed) = cause else { return None };
        let name = &has_seed.name;
        let (message, help) = if has_seed.generator == blame.culprit.stream().generator
            || blame.late_seeding().is_some()
        {
            let help = "give the generator the seed before this draw too".to_owned();
            ("the noise is drawn before its generator gets the seed", help)
        } else {
            let help = format!("draw from the seeded {name}, or seed this one too");
            ("the seed goes to one generator, and the noise comes from another", help)
        };
        let finding = blame
            .at_draw(Code::WrongGenerator, Level::Error, message)
            .see_own(blame.culprit.trace.seeding_of(has_seed), format!("{name} gets the seed"))
            .help(blame.help(&help));
        Some(finding)
    });
    found.collect()
}
