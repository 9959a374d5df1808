//! The findings that blame a draw which was shown to move frames.

use serde_json::json;

use super::invented::*;
use crate::facts::Facts;
use crate::protocol::Id;
use crate::trace::Origin::{Fixed, Seeded, Unseeded};

#[test]
fn a_seed_that_reaches_no_generator_is_never_applied() {
    let trial = trial([stream(1), draw(1, 3), seeded_at(2, 4), draw(2, 5)]);
    let (unseeded, seeded) = (["error never-applied @3 [0]"], ["error never-applied @5 +4 [0]"]);
    for (line, origin, found, words) in [
        (3, Unseeded, unseeded, "which nothing has seeded"),
        (3, Fixed, unseeded, "starts alike in every run"),
        (5, Unseeded, seeded, "whose seed changes from run to run"),
        (5, Fixed, seeded, "gets the same seed in every run"),
    ] {
        let facts = still(&trial).guilty(line, origin, frames([0]));
        facts.assert(&found, &[words, "seed this generator"]);
    }
}

#[test]
fn a_second_seeding_is_blamed_and_not_the_draw() {
    let again = with(seeded_at(101, 2), json!({"seed": 42}));
    let trial = trial([seeded_at(1, 1), again, draw(101, 3)]);
    let facts = still(&trial).origin(1, Seeded).guilty(3, Fixed, frames([0, 1]));
    facts.assert(&["error overwritten @2 +3 +1 [0-1]"], &["replaces your seed with 42"]);
}

#[test]
fn a_seed_that_goes_elsewhere_or_comes_late_is_a_wrong_generator() {
    for (seeded, words) in [(2, "comes from another"), (101, "before its generator gets")] {
        let trial = trial([stream(1), draw(1, 3), seeded_at(seeded, 4)]);
        let facts = still(&trial).origin(seeded, Seeded).guilty(3, Unseeded, frames([0]));
        facts.assert(&["error wrong-generator @3 +4 [0]"], &[words]);
    }
}

#[test]
fn a_culprit_is_explained_frame_by_frame() {
    let trial = trial([stream(1), draw(1, 3)]);
    let partly = || sound(&trial).edited(|it| it.frames.with_seed = frames([0]));
    let ignored = "error never-applied @3 [1]";
    let leak = partly().guilty(3, Unseeded, frames([0, 1]));
    leak.assert(&[ignored, "error unseeded-draw @3 [0]"], &["pass it the seeded generator"]);
    let fixed = partly().guilty(3, Fixed, frames([0, 1]));
    fixed.assert(&[ignored, "warning fixed-noise @3 [0]"], &[]);
}

#[test]
fn fixed_noise_is_an_error_where_it_outweighs_the_seed() {
    let trial = trial([stream(1), draw(1, 3)]);
    let outweighing = |frame| {
        let facts = sound(&trial).guilty(3, Fixed, frames([0]));
        facts.edited(|it| {
            (it.frames.outweighed, it.frames.seed_share) = (frames([frame]), Some(0.25))
        })
    };
    outweighing(0).assert(&["error fixed-noise @3 [0]"], &["whose share is 0.25"]);
    outweighing(1).assert(&["warning fixed-noise @3 [0]"], &[]);
    let unseen = outweighing(0).edited(|it| drop(it.gaps.unseen.insert("a program".into(), None)));
    unseen.assert(&["error fixed-noise @3 [0]"], &[]);
}

#[test]
fn the_caller_is_blamed_for_a_helper_that_it_gives_no_generator() {
    let helper = |line| with(site(line), json!({"forwards_none": true}));
    let holder = with(site(8), json!({"has_generator": true}));
    for (name, sites, found, words) in [
        ("g", json!([helper(3), site(7), holder]), "@7 +3", "passes no generator"),
        ("g", json!([helper(3), helper(7)]), "@3", "\"draws from g"),
        ("torch default", json!([site(3), holder]), "@3 +8", "does not pass it on"),
    ] {
        let calls = with(chain(3), json!({"sites": sites}));
        let trial = trial([calls, with(stream(1), json!({"name": name})), draw(1, 3)]);
        let facts = sound(&trial).guilty(3, Unseeded, frames([0]));
        facts.assert(&[&format!("error unseeded-draw {found} [0]")], &[words]);
    }
}

#[test]
fn the_hash_seed_and_the_shells_random_have_no_line_and_their_own_advice() {
    for (Id(id), words) in [
        (Id::HASH_SEED, ["hashes of strings", "sort the set"]),
        (Id::SHELL_RANDOM, ["`$RANDOM`", "set RANDOM"]),
    ] {
        let trial = trial([stream(id), draw(id, 3)]);
        still(&trial).guilty(3, Fixed, frames([0])).assert(&["error never-applied [0]"], &words);
    }
}

#[test]
fn guilty_weights_are_noise_if_fixed_or_optimised_and_else_a_missing_layer() {
    let (start, layer) = ("where the output starts", "missing from the checkpoint");
    for (fate, origin, words) in
        [("bare", Fixed, start), ("optimised", Unseeded, start), ("bare", Unseeded, layer)]
    {
        let weights = with(chain(3), json!({"role": "weights"}));
        let fate = json!({"event": "parameter", "stream": Id(1), "chain": Id(3), "fate": fate});
        let trial = trial([weights, stream(1), draw(1, 3), fate]);
        let facts = still(&trial).guilty(3, origin, frames([0]));
        facts.assert(&["error never-applied @3 [0]"], &[words]);
    }
}

#[test]
fn the_proof_says_what_was_changed_and_what_pinning_mends() {
    let trial = trial([stream(1), draw(1, 3), draw(1, 4), draw(1, 4)]);
    let proof = |line, mends, alone, has_others: bool| {
        let facts =
            sound(&trial).guilty(line, Unseeded, frames([1])).edited(|facts: &mut Facts| {
                let culprit = &mut facts.draws.culprits[0];
                (culprit.pinning_mends, culprit.alone) = (mends, alone);
                culprit.same_cause.extend(has_others.then_some(culprit.source()));
            });
        crate::judge::diagnose(&facts).remove(0).proof.unwrap()
    };
    assert_eq!(proof(3, None, true, false), "other values for this draw alone change frame 1 of 2");
    assert!(proof(4, None, false, false).contains("these 2 draws and the other culprits"));
    assert!(proof(4, Some(1), true, false).contains("pinning them alone"));
    assert!(proof(3, Some(1), true, true).contains("that the same fix reaches"));
    assert!(proof(3, Some(2), true, true).contains("pinning all 2 culprits"));
}

#[test]
fn dropout_is_an_error_if_it_escapes_the_seed_and_a_warning_if_it_only_draws() {
    let named = |api| with(chain(3), json!({"api": api}));
    let depth = with(chain(3), json!({"sites": [with(site(3), json!({"function": "drop_path"}))]}));
    for (layer, words) in [
        (named("dropout"), ["`dropout` is in training mode", "call `.eval()`"]),
        (named("attention"), ["`attention` is in training mode", "dropout_p=0"]),
        (depth, ["`normal_` is in training mode", "call `.eval()`"]),
    ] {
        let mut trial = trial([layer, stream(1), draw(1, 3)]);
        let escaping = sound(&trial).guilty(3, Unseeded, frames([0]));
        escaping.assert(&["error train-mode @3 [0]"], &words);
        let fixed = sound(&trial).guilty(3, Fixed, frames([0]));
        fixed.assert(&["warning train-mode @3", "warning fixed-noise @3 [0]"], &[]);
        sound(&trial).assert(&["warning train-mode @3"], &words);
        sound(&trial).idle(3).assert(&[], &[]);
        still(&trial).assert(&["note noise-discarded @3"], &[]);
        trial.trace.trains = true;
        sound(&trial).assert(&[], &[]);
    }
}

#[test]
fn where_no_seed_was_varied_every_culprit_is_a_leak() {
    let trial = trial([with(chain(3), json!({"api": "dropout"})), stream(1), draw(1, 3)]);
    let facts = still(&trial).guilty(3, Unseeded, frames([0])).edited(|it| it.seeds.1 = it.seeds.0);
    facts.assert(&["error unseeded-draw @3 [0]"], &["changes from run to run"]);
}
