//! A check does no harm: to what depends on the clock, to the user's files, or by silence.

mod clock;
mod files;
mod later_calls;
