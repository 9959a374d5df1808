//! How much the seed does, beside fixed noise and beside an echo of itself.

use crate::answers::{answers, check};
use crate::programs::python;
use crate::run::source_line;
use crate::scene::Scene;

#[test]
fn fixed_noise_that_outweighs_the_seed_is_an_error() {
    for (name, line, most_share) in [
        ("constant_steps", "steps.standard_normal", 0.05),
        ("constant_base_model", "base = ", 0.05),
        ("seeded_dither", "picture = ", 0.05),
        ("one_chunk_of_three", "later = ", 0.4),
    ] {
        let run = check("nearly_sound", name, &[]);
        let finding = &run.json()["findings"][0];
        assert!(
            finding["code"] == "fixed-noise" && source_line(&finding["site"]).contains(line),
            "{finding:#}"
        );
        let share = run.json()["seed_share"].as_f64().unwrap();
        assert!(run.code == 1 && share < most_share, "{name}: {share}");
    }
}

#[test]
fn a_watermark_and_a_lattice_leave_the_seed_its_share() {
    for name in ["watermarked", "window_into_a_lattice"] {
        let run = check("nearly_sound", name, &[]);
        let share = run.json()["seed_share"].as_f64().unwrap();
        assert!(run.code == 0 && share > 0.9, "{name}: {:#}", run.json());
    }
    assert_eq!(check("nearly_sound", "watermarked", &[]).renders(), 4);
}

answers! {
    echoes, "nearly_sound", python:
    caption_on_fixed_noise: "seed-ignored", "never-applied" at "default_rng(1)";
    stamp_after_another_program: "seed-ignored", "never-applied" at "default_rng(1)";
    caption_on_opencvs_noise: "seed-ignored", "never-applied" at "cv2.randn";
    caption_on_a_given_picture: "deterministic";
    caption_on_seeded_noise: "seed-sensitive" in 3;
}

#[test]
fn a_reply_that_only_echoes_the_seed_is_not_seed_sensitive_where_nothing_is_watched() {
    let reply = r#"echo '{"seed": {seed}, "image": "iVBORw0KGgo"}' | awk 1"#;
    let run = Scene::new().check(&["--stdout"], &["sh", "-c", reply]);
    assert_eq!((run.code, &run.json()["verdict"]), (4, &"inconclusive".into()));
}

#[test]
fn a_story_whose_heading_has_the_seed_is_judged_by_its_words() {
    for (given, verdict) in [("0", "seed-ignored"), ("seed", "seed-sensitive")] {
        let code = format!(
            "import random, sys\nseed = int(sys.argv[1])\nprint('seed:', seed)\n\
             print(*random.Random({given}).choices(['owl', 'reed', 'mist', 'pier'], k=300))"
        );
        let run = Scene::new().check(&["--stdout"], &[&python(), "-c", &code, "{seed}"]);
        assert_eq!(run.json()["verdict"], verdict);
    }
}
