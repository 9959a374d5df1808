//! The findings about servers and workflows.

use serde_json::json;

use super::invented::*;
use crate::base::Seed;
use crate::facts::{IgnoredSeed, NodeSeed, RequestRace};
use crate::judge::{Verdict, diagnose};
use crate::protocol::{Id, SeedInput};

#[test]
fn a_race_points_at_the_shared_generator_or_says_that_the_draws_are_equal() {
    let trial = trial([seeded_at(1, 2), draw(1, 3)]);
    let trace = &trial.trace;
    let raced = |draw, has_failed| {
        let (differing, frames) = (vec![Seed(7)], frames([1]));
        let race = RequestRace {
            requests: 2,
            differing,
            frames,
            has_failed,
            trace,
            draw,
            shares_generator: true,
        };
        sound(&trial).edited(|it| it.repeats.race = Some(race))
    };
    raced(trace.sources.first(), false)
        .assert(&["error request-race @3 +2 [1]"], &["seed 7 differs"]);
    raced(None, true).assert(&["error request-race [1]"], &["the draws are equal", "one fails"]);
}

#[test]
fn a_cache_that_new_servers_got_around_is_a_note() {
    let trial = trial([]);
    let facts = sound(&trial).edited(|it| it.repeats.avoided_cache = trial.trace.chain(Id(3)));
    facts.assert(&["note cached-output @3"], &["each trial had a new server"]);
}

#[test]
fn a_node_whose_noise_ignores_its_seed_fails_those_frames_and_is_named() {
    let node = |id: &str| json!({"id": id, "title": "Title", "class": "Class"});
    let in_node = |line, id| with(chain(line), json!({"node": node(id)}));
    let trial = trial([in_node(2, "4"), in_node(3, "6"), seeded_at(1, 2), draw(1, 3)]);
    let input: SeedInput =
        serde_json::from_value(json!({"node": node("6"), "input": "seed"})).unwrap();
    let with_node = |ignored| {
        sound(&trial)
            .edited(|it| it.nodes.push(NodeSeed { input: &input, frames: frames([]), ignored }))
    };

    let trace = &trial.trace;
    let facts =
        with_node(Some(IgnoredSeed { trace, source: &trace.sources[0], frames: frames([1]) }));
    facts.assert(&["error never-applied @3 +2 [1]"], &["seeded here, in node 4"]);
    assert_eq!(diagnose(&facts)[0].node.as_ref(), Some(&input.node));
    let verdicts = [0, 1].map(|frame| Verdict::of_frame(&facts, frame));
    assert_eq!(verdicts, [Verdict::SeedSensitive, Verdict::SeedIgnored]);

    let idle = with_node(None);
    assert_eq!((Verdict::of(&idle), idle.found()), (Verdict::SeedSensitive, vec![]));
}
