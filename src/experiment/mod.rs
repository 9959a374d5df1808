//! Which trials to run.
//!
//! An experiment is a pure function of the evidence so far, written as if every trial had already
//! run. The first one that has not ends the function with a `Need`; [`drive`] supplies it and
//! starts the function again.

mod baseline;
mod check;
mod compare;
mod draft;
mod evidence;
mod evidence_file;
mod flags;
mod input_file;
mod live;
mod loads;
mod probe;
mod search;
mod shared_streams;
mod slots;
mod sweep;

pub use self::baseline::{
    CheckWithRenders, Earlier, KeptFrames, Purpose, as_written_today, check_with_renders,
    has_drifted, input_files, measure_change, read_snapshot, settings_and_packages, take_snapshot,
    write_snapshot,
};
pub use self::check::{check, check_so_far, warm_survey};
pub use self::compare::compare;
pub use self::draft::{Draft, OutputPlace, SeedPlace, Seeding, draft};
pub use self::evidence::{Evidence, EvidenceSource, Need, drive};
pub use self::evidence_file::{EvidenceHeader, Question, save_evidence};
pub use self::flags::{FlagSearch, FlagTrials, FlagsDesign, Forecast, forecast, search_flags};
pub use self::live::{Inputs, Journal, LiveRun, Means, change_a_draw};
#[cfg(test)]
pub use self::probe::Keys;
pub use self::probe::{CheckDesign, CheckSettings, CompareSettings, Comparison, Probe, Repeats};
pub use self::shared_streams::shared_streams;
pub use self::slots::Slots;
pub use self::sweep::{Measure, Ownership, SeedList, Sweep, Variant, Watcher, resume_option};
