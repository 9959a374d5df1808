//! Each doubt and each open question in words, with the way to settle it.

use crate::base::{Seed, listed, shell_option};
use crate::facts::{Doubt, Stop, Untested};
use crate::trace::CLOCK;

/// The option that clears a program or a library, as a shell would take it.
pub fn trust_option(name: &str) -> String {
    shell_option("--trust", name)
}

/// What ended the renders early.
pub fn stop_in_words(stop: Stop) -> &'static str {
    match stop {
        Stop::MaxRenders => "`--max-renders` stopped the renders",
        Stop::MaxTime => "`--max-time` stopped the renders",
        Stop::Interrupt => "the renders were interrupted",
        Stop::Error => "an error stopped the renders",
    }
}

pub fn doubt_in_words(doubt: &Doubt) -> String {
    let words = match doubt {
        Doubt::Stopped(stop) => &format!("{} before the check was whole", stop_in_words(*stop)),
        Doubt::TooFewCallsInARow(name) => &format!(
            "each call changes `{name}`, and no process lasted long enough to show what that does; \
             check again without stopping it"
        ),
        Doubt::NothingToLocate => {
            "the output repeats, so there is no op to locate; for a verdict, give the command \
             {seed} or pass `--inject-seed`"
        }
        Doubt::BlankOutput { seed, retries } => &format!(
            "the output is a flat colour or NaN with seed {seed} and {retries} others; give inputs \
             that render a picture, and turn off any safety checker"
        ),
        Doubt::BlankWhenPinned => {
            "the output is blank once the unseeded draws are pinned; turn off any safety checker"
        }
        Doubt::BlankWhenPerturbed(subject) => &format!(
            "the output is blank or NaN for some values of the {subject} draws; turn off any \
             safety checker"
        ),
        Doubt::BlankBaselineSeed(seed) => &format!(
            "the output is a flat colour or NaN with seed {seed}; `seedprobe record` chooses \
             another"
        ),
        Doubt::CopiedFrames => {
            "the frames are a copy of files that were read, and no noise is drawn; if that is a \
             cache, empty it or turn it off"
        }
        Doubt::CacheAnswered(seed) => &format!(
            "seed {seed} did not draw its noise a second time, so a cache answered; turn it off"
        ),
        Doubt::FileMayReplaceNoise => {
            "noise is drawn and has no effect, and a file may stand in for it; if that is a \
             cache, empty it and turn it off"
        }
        Doubt::KeepsState => {
            "one seed gives other frames in a later call, so the calls cannot be compared; mend \
             that, or probe it in new processes with `seedprobe check --call`"
        }
        Doubt::DrawnInFirstCall => {
            "only the first call drew some of the noise, so it cannot be tested here; if that was a \
             warm-up, check again, and otherwise probe it with `seedprobe check --call`"
        }
        Doubt::StateMayReplaceNoise(name) => &format!(
            "noise is drawn and has no effect, and `{name}` may hold a result from the first call; \
             if that is a cache, turn it off, or probe it with `seedprobe check --call`"
        ),
        Doubt::EndlessUnseeded => {
            "each render brings new unseeded generators, so not all could be pinned; seed them"
        }
        Doubt::UnequalDraws => {
            "one seed made different draws in two renders, as a cache would; turn it off"
        }
        Doubt::DrawsNotMade { render, subject } => &format!(
            "render {render} did not make the {subject} draws that it was to change, as if a \
             cache had answered; turn it off"
        ),
        Doubt::FileIsACache(name) => &format!(
            "{name} is a cache of noise from an earlier run, which hides the seed's path; turn it off"
        ),
        Doubt::FileMayBeACache(name) => &format!(
            "{name} may be a cache of noise, and could not be hidden from this renderer; move it \
             aside and check again, or have the renderer read it without asking whether it exists"
        ),
        Doubt::WatchingChangesFrames { render } => &format!(
            "render {render} was not watched and gave other frames, so either watching changes \
             them or they do not always repeat; try more `--repeats`"
        ),
        Doubt::UndecodedMayHoldNoise(files) => &format!(
            "the frames hold no noise, but {} may, and is not decoded; if it is no part of the \
             result, leave it out with `--exclude`",
            files.join(" and ")
        ),
        Doubt::Untried { what, name } => &format!(
            "{what} could not be tried; check the renderer without that, or pass `{}` if it \
             changes no frame",
            trust_option(name)
        ),
        Doubt::AbandonedProcess { render, name } => &format!(
            "{name} was still running long after render {render} had ended, and may have had \
             more to write; wait for it, or pass `{}` if it adds no noise",
            trust_option(name)
        ),
        Doubt::DamagedRecord { render } => &format!(
            "the record of render {render} is damaged or cut short; check the disk and run it again"
        ),
        Doubt::FailedAtOnce { render } => &format!(
            "a request of render {render} failed beside others, so they cannot be compared; read the \
             server's log, and if it refuses requests while it is busy, drop `--concurrent`"
        ),
        Doubt::SeedMayBeFromClock { seeding, reading } => &format!(
            "{reading} reads the clock, and nothing else explains the seed at {seeding}, which may \
             then change with the date; if it does not, pass `{}`",
            trust_option(CLOCK)
        ),
        Doubt::SeedNotVaried { draw, node } => &format!(
            "{draw} the same noise in every render, and no seed of it was varied; name its seed with \
             `--seed-input {node}.INPUT`, or add a seed input to it"
        ),
        Doubt::OneRank => {
            "`--ranks` was given, and only one rank was seen; start several, or drop it"
        }
        Doubt::BlankUnderAnyFlag => {
            "the output is a flat colour or NaN, which would repeat under any flag"
        }
        Doubt::OnlyFirstRunDiffers => {
            "only the first run differs, as when later ones resume from what it wrote, or read a \
             cache that it filled; make each run start afresh"
        }
        Doubt::CopiedOutput => {
            "the output is a copy of files that were read; if that is a cache, turn it off"
        }
    };
    words.to_owned()
}

/// Whether it follows from the kind of target and the options alone.
pub fn is_usual(untested: &Untested) -> bool {
    matches!(
        untested,
        Untested::RepeatOf(_)
            | Untested::Thorough { .. }
            | Untested::OtherProcess
            | Untested::ZeroSeed
            | Untested::AtOnce { was_asked: false }
            | Untested::SecondCall
    )
}

pub fn untested_in_words(untested: &Untested) -> String {
    let words = match untested {
        Untested::Recorder(words) => words,
        Untested::OpWithoutTorch => "which op differs, as no torch was seen",
        Untested::RepeatOf(seed) => &format!("whether seed {seed} repeats"),
        Untested::Thorough { was_asked, lacks_second_call } => {
            let how = if *was_asked { "fix the verdict first" } else { "pass --thorough" };
            match lacks_second_call {
                true => {
                    &format!("large seeds, rare branches and a second call in one process ({how})")
                }
                false => &format!("large seeds and rare branches ({how})"),
            }
        }
        Untested::OtherDate(reading) => &format!("another date or hour: {reading} reads the clock"),
        Untested::OtherProcess => {
            "the repeat across processes: the hash seed, and whatever was drawn or kept earlier"
        }
        Untested::ChangingState(name) => {
            &format!("whether a first call differs, as `{name}` changes with each (use `--call`)")
        }
        Untested::DrawsWhileLoading => "the unseeded draws made while loading (pass --fresh)",
        Untested::FailedLaterCall(render) => &format!(
            "why render {render} failed after earlier calls; with no value replaced, none did"
        ),
        Untested::ZeroSeed => "seed 0 (pass --thorough, or drop --seeds)",
        Untested::MoreCulprits(origin, most) => {
            &format!("{origin} draws beyond the first {most} culprits")
        }
        Untested::UnhiddenFile { name, others: 0 } => &format!("whether {name} is a cache"),
        Untested::UnhiddenFile { name, others } => {
            &format!("whether {name} or {others} more of the files that it reads are caches")
        }
        Untested::LaterCalls(name) => &format!("many calls in one process: each changes `{name}`"),
        Untested::RefusedAtOnce => "requests at once, as the server refused one while it was busy",
        Untested::AtOnce { was_asked: true } => "requests at once (fix the findings first)",
        Untested::AtOnce { .. } => "requests at once (pass --concurrent 2)",
        Untested::Overlap => "requests that overlap: sent at once, they still ran one at a time",
        Untested::NodeCache => "nodes that run again from ComfyUI's cache (fix the findings first)",
        Untested::Rerun(node) => {
            &format!("node {node} from ComfyUI's cache, as it did not draw again")
        }
        Untested::SecondCall => "a second call in one process (use --call)",
        Untested::UnusualSeed(Seed(0)) => "seed 0, which the renderer refused or left blank",
        Untested::UnusualSeed(seed) => {
            &format!("seeds near {seed}, which the renderer refused or left blank")
        }
        Untested::OtherFiles(names) => {
            &format!("whether the noise reaches what else it wrote: {}", listed(names, 6))
        }
        Untested::UnsteadyFile(name) => &format!("why {name} differs between repeats"),
    };
    words.to_owned()
}
