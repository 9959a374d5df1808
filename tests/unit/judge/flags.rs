//! The outcome of `flags`, and the status of each setting.

use super::invented::*;
use crate::facts::{Doubt, FlagsAnswer, Scope};
use crate::judge::{Code, FlagStatus, FlagsOutcome, seed_leaks};
use crate::protocol::Flag::{MathAttention, SingleThread, Tf32Off};
use crate::trace::Origin;

fn found() -> FlagsAnswer<'static> {
    FlagsAnswer::Found { needed: SingleThread.into(), alternatives: vec![Tf32Off.into()] }
}

#[test]
fn flags_passes_only_if_the_output_repeats_or_can_be_made_to() {
    let trial = trial([stream(1), draw(1, 3)]);
    let leak = still(&trial).guilty(3, Origin::Unseeded, frames([0])).edited(|facts| {
        (facts.seeds.1, facts.frames.unsteady) = (facts.seeds.0, frames([1]));
    });
    for (answer, outcome, code, leaks) in [
        (found(), FlagsOutcome::Found, 0, vec![]),
        (FlagsAnswer::Repeats, FlagsOutcome::Repeats, 0, vec![]),
        (FlagsAnswer::Leak(leak.into()), FlagsOutcome::SeedLeak, 1, vec![Code::UnseededDraw]),
        (FlagsAnswer::NothingSuffices, FlagsOutcome::NothingSuffices, 1, vec![]),
        (FlagsAnswer::Inconclusive(Doubt::CopiedOutput), FlagsOutcome::Inconclusive, 4, vec![]),
    ] {
        let (given, exit) = FlagsOutcome::of(&answer);
        assert_eq!((given, exit.code()), (outcome, code));
        assert_eq!(Vec::from_iter(seed_leaks(&answer).iter().map(|it| it.code)), leaks);
    }
}

#[test]
fn each_setting_gets_its_status() {
    use FlagStatus::*;
    for (flag, scope, breaks, answer, status) in [
        (SingleThread, Scope::NotApplicable(""), false, found(), NotApplicable),
        (SingleThread, Scope::AlreadyOn, true, found(), Needed),
        (Tf32Off, Scope::Applies, true, found(), Alternative),
        (MathAttention, Scope::AlreadyOn, true, found(), Breaks),
        (MathAttention, Scope::AlreadyOn, false, found(), AlreadyOn),
        (MathAttention, Scope::Applies, false, found(), NotNeeded),
        (MathAttention, Scope::Applies, false, FlagsAnswer::NothingSuffices, NotEnough),
        (MathAttention, Scope::Applies, false, FlagsAnswer::Repeats, NotTried),
    ] {
        assert_eq!(FlagStatus::of(flag, scope, breaks, &answer), status);
    }
}
