//! What the evidence lacks. The words for each gap are in `report::gaps`.

use std::collections::{BTreeMap, BTreeSet};

use super::Stop;
use crate::base::Seed;
use crate::trace::Origin;
use crate::trial::Subject;

#[derive(Default)]
pub struct Gaps {
    /// The programs, servers and native code that could not be watched, each with the name that
    /// `--trust` takes for it. They leave a frame that nothing moves unproved.
    pub unseen: BTreeMap<String, Option<String>>,
    /// The names of those that were seen to run a generator. Trust in them is never suggested.
    pub seen_to_draw: BTreeSet<String>,
    /// The names of the unwatched things that were used, and that the user has cleared.
    pub trusted: BTreeSet<String>,
    /// The generators that moved unobserved. They rule out `deterministic`.
    pub blind_spots: BTreeSet<String>,
    pub doubts: Vec<Doubt>,
    pub untested: Vec<Untested>,
}

impl Gaps {
    /// The names that the user may be told to trust.
    pub fn trustable(&self) -> BTreeSet<&String> {
        self.unseen.values().flatten().filter(|&name| !self.seen_to_draw.contains(name)).collect()
    }
}

/// Evidence that is missing, and without which nothing passes. A `render` is a trial's number.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The renders ended before the experiment did.
    Stopped(Stop),
    /// `--locate` was given a command that takes no seed, and that repeats.
    NothingToLocate,
    /// This seed and its `retries` replacements all gave a blank output.
    BlankOutput { seed: Seed, retries: u32 },
    /// Pinning the unseeded draws left the output blank.
    BlankWhenPinned,
    /// Other values for these draws left the output blank.
    BlankWhenPerturbed(Subject),
    /// A seed that the baseline fixes gave a blank output.
    BlankBaselineSeed(Seed),
    /// No noise was drawn, and the frames are those of files that were read.
    CopiedFrames,
    /// A repeat of this seed skipped its draws.
    CacheAnswered(Seed),
    /// Noise has no effect, and a file from an earlier render was read.
    FileMayReplaceNoise,
    /// Later calls differ from the first, and no new process can be had.
    KeepsState,
    /// Each call changes this, and no process lasted for enough calls to show what that does.
    TooFewCallsInARow(String),
    /// Only the first call drew some noise, and no new process can be had to test that.
    DrawnInFirstCall,
    /// Noise has no effect, no new process can be had, and the first call left this behind.
    StateMayReplaceNoise(String),
    /// Each render began unseeded streams that no earlier one had.
    EndlessUnseeded,
    /// Two renders of one seed made different draws.
    UnequalDraws,
    /// Draws that were to get other values were not made.
    DrawsNotMade { render: usize, subject: Subject },
    /// This file would be made again if it were missing, so it is a cache.
    FileIsACache(String),
    /// This optional file could hold the frames' noise, and could not be hidden.
    FileMayBeACache(String),
    /// A render that was not watched gave other frames.
    WatchingChangesFrames { render: usize },
    /// These outputs were not decoded, and they move with some draw.
    UndecodedMayHoldNoise(Vec<String>),
    /// This program outlived the render, and may still have been writing.
    AbandonedProcess { render: usize, name: String },
    /// A recorder could not give this noise the values that a pass needs. `--trust` takes `name`.
    Untried { what: String, name: String },
    /// The events are damaged or cut short.
    DamagedRecord { render: usize },
    /// Of requests that were sent at once, one failed, and no error was seen in the server.
    FailedAtOnce { render: usize },
    /// The seeding at one line has a value that nothing explains, after another read the clock.
    SeedMayBeFromClock { seeding: String, reading: String },
    /// This draw moves the frames, in a node that got the same inputs under both seeds.
    SeedNotVaried { draw: String, node: String },
    /// `--ranks` was given, and one rank was seen.
    OneRank,
    /// For `flags`: a blank output would repeat under any setting.
    BlankUnderAnyFlag,
    /// For `flags`: every run but the first gave the same output.
    OnlyFirstRunDiffers,
    /// For `flags`: the output is that of files that were read.
    CopiedOutput,
}

/// A question that the experiment left open, and that does not stand in the way of a pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Untested {
    /// In a recorder's own words.
    Recorder(String),
    /// `--locate` was given a renderer in which no torch was seen.
    OpWithoutTorch,
    RepeatOf(Seed),
    /// The trials of `--thorough`, which run only if they were asked for and the verdict passes.
    Thorough {
        was_asked: bool,
        /// Whether one process can make two calls, and none has.
        lacks_second_call: bool,
    },
    /// The renderer reads the clock at this line.
    OtherDate(String),
    /// The renderer's process was running already, and is the only one.
    OtherProcess,
    /// This changes with each call in that process, which may have had calls before the check.
    ChangingState(String),
    /// More calls than the check made, each of which changes this.
    LaterCalls(String),
    /// Unseeded noise from the loading, where the frames do not repeat even within one process.
    DrawsWhileLoading,
    /// This render failed as a later call and was made again as a first. Ordinary calls did not fail.
    FailedLaterCall(usize),
    /// Seed 0, which is not among the seeds that the user chose.
    ZeroSeed,
    /// The search stopped at this many culprits.
    MoreCulprits(Origin, usize),
    /// Whether this optional file is a cache, and so many others.
    UnhiddenFile {
        name: String,
        others: usize,
    },
    SecondCall,
    /// The trials of `--concurrent`, which run only if they were asked for and the server passes.
    AtOnce {
        was_asked: bool,
    },
    /// The server refused a request that was sent beside another, which the user had not asked for.
    RefusedAtOnce,
    /// Requests that were sent at once ran one after another.
    Overlap,

    /// The workflow with ComfyUI's cache on, which needs frames that repeat.
    NodeCache,
    /// This node was to run again from that cache, and did not draw.
    Rerun(String),
    /// The renderer refused this seed, or left it blank.
    UnusualSeed(Seed),
    /// Why this undecoded output differs between repeats.
    UnsteadyFile(String),
    /// Whether noise that reaches no frame reaches these files, which were written and are no output.
    OtherFiles(Vec<String>),
}
