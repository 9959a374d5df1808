//! The finding for a draw that differs between two sides.

use super::{CompareCode, side_names};
use crate::base::counted;
use crate::facts::{Cause, Drawn, GuiltyDraw, Pair, Rest, Unproved, Why};
use crate::judge::{Finding, Level};

pub fn finding(pair: &Pair, cause: &Cause, guilty: &GuiltyDraw) -> Finding<CompareCode> {
    let (names, is_batch) = (side_names(pair), pair.item.is_some());
    let code = if is_batch { CompareCode::BatchDependent } else { CompareCode::OtherNoise };
    let draws = [guilty.reference.as_ref(), guilty.other.as_ref()];
    let each = |fact: &dyn Fn(usize, &Drawn) -> String| {
        let facts = draws
            .iter()
            .enumerate()
            .filter_map(|(side, it)| Some(format!("{} for {}", fact(side, (*it)?), names[side])));
        facts.collect::<Vec<_>>().join(", and ")
    };
    let form = |side: usize, it: &Drawn| {
        guilty.forms[side].clone().unwrap_or_else(|| counted(it.draw().values, "value"))
    };
    let label = match guilty.why {
        Why::Device => each(&|_, it| format!("on {}", it.source().device)),
        Why::Seed => each(&|_, it| seed_of(it)),
        Why::Position => each(&|side, it| {
            format!(
                "after {} of its stream",
                counted(it.position() + [guilty.start, 0][side], "value")
            )
        }),
        Why::Batch | Why::Shape | Why::Type => each(&form),
        Why::Algorithm => "the same state, shape and type give other values".to_owned(),
        Why::Added | Why::Removed => each(&|_, _| "drawn only".to_owned()),
    };
    // For a batch, the line to change is the batch's own.
    let [shown, twin] = if is_batch || draws[1].is_none() { draws } else { [draws[1], draws[0]] };
    let (message, help) = message_and_help(guilty);
    let mut finding = Finding::new(code, Level::Error, message);
    finding = match &guilty.replaces {
        // Compiled code has no line but its function's first.
        Some(replaced) => finding
            .at(replaced.chain(), format!("drawn only for {}", names[0]))
            .see(shown.map(Drawn::chain), format!("{} draws here in its place", names[1])),
        None => finding
            .at(shown.or(twin).map(Drawn::chain), label)
            .see(twin.map(Drawn::chain), format!("{} draws it here", names[usize::from(is_batch)])),
    };

    if let Some((replayed, draw)) =
        guilty.replays.as_ref().zip(draws[1]).filter(|_| is_replay(guilty))
    {
        let label = format!(
            "seeded again here, so {} gets the noise of its draw {} again",
            names[1],
            replayed.draw().occurrence
        );
        finding = finding.see(draw.seeding(), label);
    } else if let Some(earlier) = &guilty.shifted_by {
        finding =
            finding.see(earlier.chain(), "this draw moves the stream on by more for one side");
    } else if guilty.why == Why::Seed {
        finding = draws
            .iter()
            .flatten()
            .fold(finding, |finding, it| finding.see(it.seeding(), "seeded here"));
    }
    finding.frames(pair.contrast.changed.clone()).proof(proof(cause, &names)).help(help)
}

fn is_replay(guilty: &GuiltyDraw) -> bool {
    guilty.replays.is_some() && guilty.why == Why::Position
}

fn seed_of(draw: &Drawn) -> String {
    match (draw.stream().seed, draw.stream().by) {
        (Some(seed), Some(_)) => format!("seed {seed}"),
        (_, Some(_)) => format!("a state of {}", draw.stream().name),
        (_, None) => format!("the unseeded {}", draw.stream().name),
    }
}

fn message_and_help(guilty: &GuiltyDraw) -> (&'static str, &'static str) {
    // Inductor takes a seed for its kernels from torch's generator, at no call of the user's.
    let is_inductors = |it: &Drawn| {
        it.source().op == "random_"
            && it.chain().api.is_none()
            && it.chain().site().is_some_and(|it| it.column.is_none())
    };
    match guilty.why {
        Why::Added | Why::Removed
            if [&guilty.reference, &guilty.other, &guilty.replaces]
                .into_iter()
                .flatten()
                .any(is_inductors) =>
        {
            (
                "compiled code draws its noise in another way",
                "set `torch._inductor.config.fallback_random = True`, or draw outside the compiled function",
            )
        }
        _ if is_replay(guilty) => (
            "a draw replays noise that was used before",
            "seed it only once; a run that is resumed must restore the generator's state after this seeding",
        ),
        Why::Batch => (
            "one draw serves the whole batch",
            "draw each item's noise by itself, from a generator with that item's seed",
        ),
        Why::Device => (
            "a draw is made on another device",
            "each device has its own algorithm; draw on the CPU, and move the noise",
        ),
        Why::Seed => ("a draw has another seed", "seed its generator alike on both sides"),
        Why::Shape => (
            "a draw has another shape",
            "draw in the same pieces on both sides, and split or arrange the noise afterwards",
        ),
        Why::Position => (
            "a draw is made at another position in its stream",
            "give it a generator of its own, or make the same draws before it on both sides",
        ),
        Why::Type => {
            ("a draw is made in another type", "draw in float32 on both sides, and then convert")
        }
        Why::Algorithm => (
            "a draw makes other values from the same state",
            "use the same function, arguments and release for it, or store the noise",
        ),
        Why::Added | Why::Removed => (
            "only one side makes a draw that reaches the frames",
            "make it on both sides, or on neither",
        ),
    }
}

fn proof(cause: &Cause, [reference, other]: &[String; 2]) -> String {
    let lent = format!("given the noise of {reference}, {other}");
    match &cause.rest {
        Rest::Nothing => format!("{lent} has the same frames, so the noise is all of it"),
        Rest::Arithmetic(rest) if rest.contrast.is_rounding() => {
            format!("{lent} has the same frames but for rounding")
        }
        Rest::Arithmetic(_) => {
            format!("{lent} changes and still differs, so the arithmetic differs too")
        }
        Rest::Unknown(why) => {
            let why = match why {
                Unproved::Unwatched(_) => "not all that may draw can be watched",
                Unproved::Unlendable => "some noise has no counterpart that fits it",
                Unproved::Diverted => "lent noise leads to other draws or to an error",
            };
            format!(
                "other values for it change the frames; the arithmetic may differ too, as {why}"
            )
        }
    }
}
