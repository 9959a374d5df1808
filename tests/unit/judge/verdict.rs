//! The verdict on a frame, and on the whole output.

use Verdict::*;

use super::invented::*;
use crate::base::Exit;
use crate::facts::{Doubt, Facts};
use crate::judge::{Policy, Verdict, judge};
use crate::trace::Origin;

type Fact = fn(&mut Facts);

const SEED: Fact = |it| it.frames.with_seed = frames([0]);
const FIXED: Fact = |it| it.frames.with_fixed = frames([0]);
const UNSEEDED: Fact = |it| it.frames.with_unseeded = frames([0]);
const UNSTEADY: Fact = |it| it.frames.unsteady = frames([0]);
const NON_FINITE: Fact = |it| it.frames.non_finite = frames([0]);
const OTHER_NON_FINITE: Fact = |it| it.frames.non_finite = frames([1]);
const DOUBT: Fact = |it| it.gaps.doubts.push(Doubt::UnequalDraws);
const BLIND_SPOT: Fact = |it| it.gaps.blind_spots.extend(["g".into()]);
const UNSEEN: Fact = |it| drop(it.gaps.unseen.insert("a program".into(), None));

#[test]
fn each_set_of_facts_has_its_verdict_on_the_frame_and_on_the_whole() {
    let trial = trial([]);
    let table: [(&[Fact], _, _); 16] = [
        (&[], Deterministic, Deterministic),
        (&[SEED], SeedSensitive, SeedSensitive),
        (&[SEED, FIXED], SeedSensitive, SeedSensitive),
        (&[SEED, UNSEEDED], SeedLeaky, SeedLeaky),
        (&[FIXED], SeedIgnored, SeedIgnored),
        (&[UNSEEDED], SeedIgnored, SeedIgnored),
        (&[SEED, UNSEEDED, UNSTEADY], Nondeterministic, Nondeterministic),
        (&[FIXED, DOUBT], SeedIgnored, SeedIgnored),
        (&[SEED, DOUBT], Inconclusive, Inconclusive),
        (&[NON_FINITE], Inconclusive, Inconclusive),
        (&[BLIND_SPOT], Inconclusive, Inconclusive),
        (&[UNSEEN], Inconclusive, Inconclusive),
        // Frame 1 stays. Only an unwatched program is excused for it, since the seed moves frame 0.
        (&[SEED, UNSEEN], SeedSensitive, SeedSensitive),
        (&[SEED, BLIND_SPOT], SeedSensitive, Inconclusive),
        (&[SEED, UNSEEN, BLIND_SPOT], SeedSensitive, Inconclusive),
        (&[SEED, UNSEEN, OTHER_NON_FINITE], SeedSensitive, Inconclusive),
    ];
    for (row, (known, frame, whole)) in table.into_iter().enumerate() {
        let facts = known.iter().fold(still(&trial), |facts, fact| facts.edited(fact));
        assert_eq!((Verdict::of_frame(&facts, 0), Verdict::of(&facts)), (frame, whole), "{row}");
    }
}

#[test]
fn an_unwatched_renderer_or_one_without_frames_is_never_deterministic() {
    assert_eq!(Verdict::of(&still(&unwatched())), Inconclusive);
    assert_eq!(Verdict::of(&still(&trial([])).edited(|it| it.frames.count = 0)), Inconclusive);
}

#[test]
fn only_two_verdicts_pass() {
    let passing = Vec::from_iter(Verdict::all().filter(|it| it.passes()));
    assert_eq!(passing, [Deterministic, SeedSensitive]);
    assert_eq!(Vec::from_iter(Verdict::all().map(|it| it.exit().code())), [0, 0, 4, 1, 1, 1]);
}

#[test]
fn fixed_noise_in_an_undecoded_file_fails_unless_the_seed_moves_the_frames() {
    let trial = trial([stream(1), draw(1, 3)]);
    let in_file = |it: &mut Facts| it.draws.culprits[0].files.push("voice.wav".into());
    let ignored = still(&trial).guilty(3, Origin::Fixed, frames([])).edited(in_file);
    ignored.assert(&["error never-applied @3"], &["change voice.wav"]);
    let ruling = judge(&ignored, &Policy::default());
    assert_eq!((ruling.verdict, ruling.exit), (SeedIgnored, Exit::Failed));

    let moved = sound(&trial).guilty(3, Origin::Fixed, frames([])).edited(in_file);
    moved.assert(&["warning fixed-noise @3"], &[]);
    assert_eq!(Verdict::of(&moved), SeedSensitive);
}

#[test]
fn frames_that_the_seed_leaves_alone_get_a_note_if_proved_and_a_warning_if_not() {
    let trial = trial([]);
    let partly = || sound(&trial).edited(SEED);
    partly().assert(&["note frames-unmoved [1]"], &[]);
    partly().edited(UNSEEN).assert(&["warning frames-unmoved [1]"], &[]);
    for facts in [sound(&trial), sound(&trial).edited(UNSEEN), still(&trial).edited(UNSEEN)] {
        facts.assert(&[], &[]);
    }
    still(&trial).assert(&[], &[]);
}
