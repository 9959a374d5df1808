use serde_json::json;

use super::*;
use crate::trace::Trace;

/// The command with `{seed}` in it, after a run that seeded with `seed` on this `line`.
fn with_seed(command: &[&str], seed: u64, line: &str) -> (String, SeedPlace) {
    let site = json!({"file": "a.py", "line": 1, "function": "f", "text": line, "library": false});
    let id = "0000000000000001";
    let events = [
        json!({"event": "hello", "protocol": 1, "recorder": ""}),
        json!({"event": "chain", "id": id, "role": "noise", "sites": [site]}),
        json!({"event": "stream", "id": id, "generator": 1, "name": "torch", "state": id, "seed": seed,
            "by": "renderer", "chain": id}),
    ];
    let trace = Trace::read(events.map(|it| it.to_string()).join("\n").as_bytes()).unwrap();
    assert!(!trace.is_damaged());
    let typed = Vec::from_iter(["run"].iter().chain(command).map(|&it| it.to_owned()));
    let mut words = Words::new(&typed);
    let place = seed::find(&mut words, &trace);
    (words.into_patterns()[1..].join(" "), place)
}

#[test]
fn the_seed_is_the_argument_whose_value_seeded_a_generator_however_it_is_written() {
    for (command, expected) in [
        (&["--steps", "5", "--rng", "42"][..], "--steps 5 --rng {seed}"),
        (&["--data-seed=3", "--s=42"], "--data-seed=3 --s={seed}"),
        (&["-s42", "take42.png", "0.42"], "-s{seed} take42.png 0.42"),
        (&["model.rng=42", "é {red} disc"], "model.rng={seed} é {{red}} disc"),
        (&["42", "${HOME}"], "{seed} ${HOME}"),
        (&[r#"{"steps": 5, "rng": 42}"#], r#"{"steps": 5, "rng": {seed}}"#),
        (&["-c", "SEED=42 python a.py"], "-c SEED={seed} python a.py"),
    ] {
        let (found, place) = with_seed(command, 42, "seed(it)");
        assert_eq!(found, expected);
        assert!(
            matches!(place, SeedPlace::Argument { rivals, .. } if rivals.is_empty()),
            "{found}"
        );
    }
}

#[test]
fn a_name_settles_a_tie_and_the_rival_is_told() {
    let (found, place) = with_seed(&["--gpu", "0", "--seed", "0"], 0, "seed(it)");
    assert_eq!(found, "--gpu 0 --seed {seed}");
    assert!(matches!(place, SeedPlace::Argument { rivals, .. } if rivals == ["`--gpu`"]));
}

#[test]
fn a_constant_seed_is_not_mistaken_for_an_argument_that_equals_it() {
    for seed in ["7", "-1"] {
        let (found, place) = with_seed(&["--batch", "1", "--seed", seed], 1, "manual_seed(1)");
        assert_eq!(found, "--batch 1 --seed {seed}");
        assert!(matches!(place, SeedPlace::NamedOnly { .. }));
    }
    assert!(matches!(with_seed(&["--batch", "1"], 1, "seed(1)").1, SeedPlace::Elsewhere { .. }));
}

#[test]
fn an_argument_that_may_equal_the_seed_by_chance_is_left_as_it_is() {
    for command in [
        &["-b", "2", "-s", "2"][..],
        &["2", "2"],
        &["--num_seeds", "2", "-s", "2"],
        &["--batch-size=2"],
    ] {
        let (found, place) = with_seed(command, 2, "seed(it)");
        assert_eq!(found, command.join(" "));
        assert!(matches!(place, SeedPlace::Unsure { .. }), "{found}");
    }
    assert_eq!(with_seed(&["-b", "2", "-s", "3"], 3, "seed(it)").0, "-b 2 -s {seed}");
}

#[test]
fn a_name_that_only_mentions_seeds_is_no_seed() {
    for name in ["--n-seeds", "--seed_frames", "--images-per-seed"] {
        assert_eq!(with_seed(&[name, "4"], 0, "seed(it)").0, format!("{name} 4"));
    }
    let (found, _) = with_seed(&["--data-seed", "0", "--seed", "0"], 0, "seed(it)");
    assert_eq!(found, "--data-seed 0 --seed {seed}");
}
