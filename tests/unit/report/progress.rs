use std::path::PathBuf;

use clap::Parser;

use crate::base::Seed;
use crate::report::progress::{Questions, cheaper_trials};
use crate::target::{Target, TargetSettings};
use crate::trial::{Spec, Trial};

#[derive(Parser)]
struct Words {
    #[command(flatten)]
    settings: TargetSettings,
}

fn target(words: &str) -> Target {
    let settings = Words::parse_from(["seedprobe"].into_iter().chain(words.split(' '))).settings;
    Target::resolve(PathBuf::from("/"), None, settings).unwrap()
}

#[test]
fn a_first_render_of_over_a_minute_is_told_which_argument_to_lower() {
    for (words, advice) in [
        ("-- render {seed} --sample_steps 50", "lower `--sample_steps`"),
        ("-- render {seed} --num-inference-steps=50", "lower `--num-inference-steps`"),
        ("--python /bin/sh --diffusers some/model", "lower `num_inference_steps`"),
        ("--python /bin/sh --diffusers some/model --arg prior_steps=9", "lower `prior_steps`"),
        ("-- render {seed} --prompt steps", "give it fewer steps"),
    ] {
        assert!(cheaper_trials(&target(words), 61.0).unwrap().ends_with(advice), "{words}");
        assert_eq!(cheaper_trials(&target(words), 59.0), None);
    }
}

#[test]
fn each_of_the_opening_renders_has_its_own_question() {
    let mut questions = Questions::default();
    assert_eq!(questions.of(&Spec::plain(Seed(5681))), "what does seed 5681 draw?");
    questions.learn(&Trial::default());
    assert_eq!(questions.of(&Spec::plain(Seed(0))), "does seed 0 give other frames?");
    assert_eq!(questions.of(&Spec::plain(Seed(0)).repeated(1)), "does seed 0 repeat?");
}
