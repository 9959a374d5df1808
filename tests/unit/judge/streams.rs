//! The findings that are read off the streams, with no culprit.

use serde_json::{Value, json};

use super::invented::*;
use crate::facts::{RandomWeights, Ranks};
use crate::protocol::Id;
use crate::trace::Origin::{Fixed, Seeded, Unseeded};
use crate::trial::Trial;

fn from_state(draw: Value, state: u64) -> Value {
    with(draw, json!({"state": Id(state)}))
}

#[test]
fn noise_that_moves_nothing_is_noted_and_so_is_noise_from_a_gpu_that_does() {
    let trial = trial([stream(1), draw(1, 2), with(draw(1, 3), json!({"device": "cuda:0"}))]);
    still(&trial).assert(&["note noise-discarded @2"], &[]);
    sound(&trial).assert(&["note device-rng @3"], &[]);
}

#[test]
fn a_seed_with_no_visible_effect_is_weak() {
    let trial = trial([stream(1), draw(1, 2), stream(2), draw(2, 3)]);
    let facts = sound(&trial).origin(2, Seeded).edited(|it| it.frames.seed_effect = FAINT);
    facts.assert(&["warning weak-seed @3 [0-1]"], &[]);
}

#[test]
fn random_weights_get_a_note() {
    let trial = trial([]);
    let weights = RandomWeights {
        sources: Default::default(),
        chain: trial.trace.chain(Id(4)).unwrap(),
        frames: frames([1]),
    };
    let facts = still(&trial).edited(|it| it.draws.random_weights = vec![weights]);
    facts.assert(&["note random-weights @4 [1]"], &[]);
}

#[test]
fn a_small_unseeded_draw_that_moved_nothing_may_still_steer_a_branch() {
    let sized =
        |stream, line, op, values| with(draw(stream, line), json!({"op": op, "values": values}));
    let draws = [sized(1, 2, "random", 256), sized(2, 2, "random", 1), sized(1, 3, "random", 257)];
    let [small, same_line, large] = draws;
    let same_line = from_state(same_line, 9);
    let trial = trial([stream(1), stream(2), small, same_line, large, sized(1, 4, "urandom", 16)]);
    let unseeded = || sound(&trial).origin(1, Unseeded).origin(2, Unseeded);
    unseeded().idle(2).idle(3).idle(4).assert(&["warning unseeded-draw @2"], &["steer a branch"]);
    unseeded().assert(&[], &[]);
}

#[test]
fn a_file_that_does_not_repeat_points_at_the_largest_unseeded_draw_that_is_no_key() {
    let key = with(draw(1, 4), json!({"op": "urandom", "values": 9999}));
    let trial = trial([stream(1), with(draw(1, 2), json!({"values": 300})), draw(1, 3), key]);
    let facts = sound(&trial).origin(1, Unseeded);
    let facts = facts.edited(|it| it.repeats.unsteady_files.push("voice.wav".into()));
    facts.assert(&["warning unseeded-draw @3"], &["voice.wav does not repeat"]);
}

#[test]
fn two_streams_that_start_alike_repeat_their_noise() {
    let twice = |second: Value, line: Value| {
        let draws = [draw(1, 3), from_state(draw(2, 5), 3), from_state(draw(3, 5), 3)];
        let [first, again, once_more] = draws;
        trial([line, stream(1), second, stream(3), first, again, once_more])
    };
    let reseeded = twice(seeded_at(2, 4), chain(5));
    sound(&reseeded).assert(&["warning repeated-noise @4 +3 +5"], &[]);
    sound(&twice(stream(2), chain(5))).assert(&["warning repeated-noise @5 +3"], &[]);

    sound(&reseeded).idle(3).assert(&[], &[]);
    sound(&reseeded).idle(5).assert(&[], &[]);
    sound(&reseeded).origin(1, Fixed).assert(&[], &[]);
    still(&reseeded).assert(&["note noise-discarded @3"], &[]);
    let in_tree = json!({"sites": [with(site(5), json!({"file": "/lib/torchsde/tree.py"}))]});
    sound(&twice(stream(2), with(chain(5), in_tree))).assert(&[], &[]);
}

/// Two processes with these ranks, which draw at line 3 from these states.
fn processes(ranks: [Option<u32>; 2], states: [u64; 2], seeder: &str) -> Trial {
    let own = |id| with(seeded_at(id, 1), json!({"process": Id(id), "by": seeder}));
    let [one, other] = [0, 1].map(|at| from_state(draw(at as u64 + 1, 3), states[at]));
    let mut trial = trial([own(1), own(2), one, other]);
    trial.trace.ranks = (1..).zip(ranks).filter_map(|(id, rank)| Some((Id(id), rank?))).collect();
    trial
}

#[test]
fn processes_that_draw_alike_are_judged_by_what_their_ranks_are_for() {
    let (ranks, workers, of_one_rank) = ([Some(1), Some(0)], [None, None], [Some(0), Some(0)]);
    let (warning, error) = ("warning duplicate-streams @3 +1", "error duplicate-streams @3 +1");
    for (processes_are, meant, found, words) in [
        (ranks, None, Some(warning), Some("ranks 0 and 1")),
        (ranks, Some(Ranks::Distinct), Some(error), Some("add the rank")),
        (ranks, Some(Ranks::Same), None, None),
        (workers, None, Some(warning), Some("two workers")),
        (workers, Some(Ranks::Same), None, None),
        (of_one_rank, Some(Ranks::Same), Some(warning), Some("two workers")),
    ] {
        let trial = processes(processes_are, [7, 7], "renderer");
        sound(&trial).edited(|it| it.ranks = meant).assert(found.as_slice(), words.as_slice());
    }
}

#[test]
fn ranks_are_not_blamed_for_the_one_seed_that_was_injected_into_them() {
    let count = |ranks, seeder, is_injected| {
        let trial = processes(ranks, [7, 7], seeder);
        sound(&trial).edited(|it| it.is_injected = is_injected).found().len()
    };
    let ranks = [Some(0), Some(1)];
    assert_eq!(count(ranks, "harness", true), 0);
    assert_eq!(count(ranks, "harness", false), 1);
    assert_eq!(count(ranks, "renderer", true), 1);
    assert_eq!(count([None, None], "harness", true), 1);
}

#[test]
fn ranks_that_share_a_latent_must_draw_alike() {
    let trial = processes([Some(0), Some(1)], [7, 8], "renderer");
    let sharing = || sound(&trial).edited(|it| it.ranks = Some(Ranks::Same));
    sharing().assert(&["error diverging-ranks @3 +1"], &[]);
    sharing().idle(3).assert(&[], &[]);
    sound(&trial).assert(&[], &[]);
}
