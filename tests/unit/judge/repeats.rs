//! The findings about rendering again: caches, kernels, and unusual seeds.

use serde_json::json;

use super::invented::*;
use crate::base::{Seed, Seeds};
use crate::facts::{CacheSigns, CallOrder, Facts, KeptNoise, Located, SeedFault};
use crate::frames::{Difference, Distance};
use crate::protocol::{Holder, Id, Kept, Match, OpCall};
use crate::trace::Divergence;
use crate::trial::Trial;

#[test]
fn a_cache_is_blamed_on_the_file_that_was_read_or_else_on_the_skipped_draw() {
    let trial = trial([json!({"event": "read", "path": "cache.npy", "chain": Id(2)})]);
    let (trace, read, skipped) =
        (&trial.trace, trial.trace.reads.first(), trial.trace.chain(Id(3)));
    let cached = |read, skipped| {
        still(&trial).edited(|it| {
            it.repeats.cache = Some(CacheSigns { read, skipped, ..CacheSigns::in_trace(trace) })
        })
    };
    cached(read, None).assert(&["error cached-output @2 [0-1]"], &["empty the cache"]);
    cached(read, skipped).assert(&["error cached-output @2 +3 [0-1]"], &["turn the cache off"]);
    let shared =
        cached(None, skipped).edited(|it| it.repeats.cache.as_mut().unwrap().lacks_the_seed = true);
    shared.assert(&["error cached-output @3 [0-1]"], &["in the cache's key"]);
}

#[test]
fn each_fault_of_an_unusual_seed_has_its_finding() {
    let trial = trial([]);
    let place = trial.trace.chain(Id(2));
    let zero = |becomes| SeedFault::ZeroSeed { place, becomes, clock: None };
    let truncated = SeedFault::TruncatedSeed { place, seeds: Seeds(Seed(7), Seed(8)) };
    for (fault, found, words) in [
        (zero(None), "error zero-seed @2", "seed 0 does not repeat"),
        (zero(Some(Seed(42))), "error zero-seed @2", "seeds 0 and 42"),
        (truncated, "warning truncated-seed @2", "seeds 7 and 8"),
    ] {
        sound(&trial).edited(|it| it.seed_faults.push(fault)).assert(&[found], &[words]);
    }
}

fn later_call<'e>(trial: &'e Trial, noise: Option<KeptNoise<'e>>) -> Facts<'e> {
    let (seed, after, trace) = (Seed(1), vec![Seed(9)], &trial.trace);
    let order = CallOrder { rerun: None, seed, after, frames: frames([1]), noise, trace };
    sound(trial).edited(|it| it.repeats.call_order = Some(order))
}

#[test]
fn a_later_call_with_other_draws_points_at_the_noise_or_the_generator_that_was_kept() {
    let trial = trial([]);
    let (draw, seeding) = (trial.trace.chain(Id(2)).unwrap(), trial.trace.chain(Id(3)));
    let noise = |is_skipped| Some(KeptNoise { draw, seeding, is_skipped, used_up_by: None });
    let words = ["after a call with seed 9", "frame 1 of 2", "seed the generator anew"];
    later_call(&trial, noise(false)).assert(&["error call-order @2 +3 [1]"], &words);
    later_call(&trial, noise(true)).assert(&["error call-order @2 [1]"], &["draw the noise"]);
}

#[test]
fn a_later_call_with_equal_draws_names_weights_first_and_a_librarys_notes_last() {
    let kept = |name: &str, holder, library, again, line: u64| Kept {
        name: name.to_owned(),
        holder,
        library,
        again,
        chain: Some(Id(line)),
    };
    let mut trial = trial([]);
    let found = |trial: &Trial, finding, words| {
        later_call(trial, None).assert(&[finding], &["the draws are equal", words]);
    };
    found(&trial, "error call-order [1]", "no change in its state was seen");
    trial.trace.kept.push(kept("timesteps", Holder::Attribute, true, false, 1));
    found(&trial, "error call-order @1 [1]", "the attribute `timesteps`");
    trial.trace.kept.push(kept("count", Holder::Global, false, true, 2));
    found(&trial, "error call-order @2 [1]", "calls: the global `count`");
    trial.trace.kept.push(kept("weight", Holder::Parameter, true, true, 3));
    found(&trial, "error call-order @3 +2 [1]", "the parameter `weight`, the global `count`");
}

fn racing<'e>(trial: &'e Trial, noise: Distance, located: Option<Located<'e>>) -> Facts<'e> {
    let mut facts = sound(trial);
    (facts.frames.unsteady, facts.repeats.noise) = (frames([0]), noise);
    facts.edited(|it| it.repeats.located = located)
}

const KERNEL: &[&str] = &["error kernel-nondeterminism [0]"];

#[test]
fn a_kernel_is_blamed_only_if_nothing_unwatched_can_have_drawn() {
    let (trial, unwatched) = (trial([]), unwatched());
    let unseen = |it: &mut Facts| drop(it.gaps.unseen.insert("a program".into(), None));
    racing(&trial, VISIBLE, None).assert(KERNEL, &["outside torch", "; another seed changes"]);
    racing(&trial, FAINT, None).edited(unseen).assert(KERNEL, &["\"`--locate` finds the op"]);
    racing(&trial, VISIBLE, None).edited(unseen).assert(&[], &[]);
    racing(&unwatched, FAINT, None).assert(&[], &[]);
    let seedless = racing(&trial, FAINT, None).edited(|it| it.seeds.1 = it.seeds.0);
    seedless.assert(KERNEL, &["1.0e-6 of their range\""]);
}

#[test]
fn a_race_with_no_op_gets_the_advice_that_fits() {
    let threads = trial([json!({"event": "shared", "chain": Id(4)})]);
    racing(&threads, FAINT, None).assert(&["error kernel-nondeterminism @4 [0]"], &["each thread"]);
    racing(&trial([json!({"event": "environment"})]), FAINT, None).assert(KERNEL, &["the clock"]);
    let trial = trial([json!({"event": "environment", "torch": "2.11"})]);
    for (located, words) in [
        (None, "\"`--locate` finds the op"),
        (Some(Located::AfterTheOps), "found no torch op"),
        (Some(Located::NotMetAgain), "run it again"),
        (Some(Located::Vanished { renders: 6 }), "the 6 renders"),
        (Some(Located::Failed { render: 5 }), "log of render 5"),
    ] {
        racing(&trial, FAINT, located).assert(KERNEL, &[words]);
    }
}

#[test]
fn a_located_op_is_shown_at_its_line_even_beside_an_unwatched_program() {
    let size = |not_finite| {
        let size = json!({"looks_like": "rounding", "largest": 0.25, "mean": 0, "rms": 0,
            "share": 0, "not_finite": not_finite});
        serde_json::from_value::<Difference>(size).ok()
    };
    let backward = json!({"node": "IndexBackward", "forward": Id(5)});
    for (by, more, size, place, words) in [
        (Match::Inputs(0), json!({}), size(0), "@2", ["by up to 0.25;", "atomic adds"]),
        (Match::Inputs(0), backward, size(1), "@5 +2", ["in NaN", "its backward pass"]),
        (
            Match::Inputs(0),
            json!({"node": "N"}),
            None,
            "@2",
            ["N, which calls", "`index_add` gives"],
        ),
        (Match::Index(0), json!({}), None, "@2", ["the renders part", "follow its inputs"]),
    ] {
        let trial =
            trial([with(json!({"event": "op", "name": "index_add", "chain": Id(2)}), more)]);
        let (trace, op) = (&trial.trace, trial.trace.op.as_ref().unwrap());
        let suspect = OpCall { process: String::new(), op: 0, by };
        let divergence = &Divergence { suspect, index: 3, total: 9 };
        let facts = racing(&trial, VISIBLE, Some(Located::Op { trace, op, divergence, size }));
        let facts = facts.edited(|it| drop(it.gaps.unseen.insert("a program".into(), None)));
        let words = [words[0], words[1], "op 4 of 9", "\"name\":\"index_add\""];
        facts.assert(&[&format!("error kernel-nondeterminism {place} [0]")], &words);
    }
}
