//! Frames: decoding, hashing, differences and pictures.

mod diff;
mod difference;
mod echo;
mod frame;
mod hash;
mod listing;
mod picture;
mod png_text;
mod read;
mod scalar;
mod set;
mod sound;

pub use diff::{Change, Comparison, HeatMaps, Mismatch, Side, Tick, heat_map};
pub use difference::{Difference, Distance, Likeness};
pub use echo::differ_only_in_the_seed;
pub use frame::{Form, Frame, FrameKind};
pub use hash::{Fingerprint, FrameHash, HASH_VERSION};
pub use listing::{Listing, Skipped, word};
pub use picture::{Extent, draw};
pub use png_text::png_texts;
pub use read::{
    Axes, Input, Label, Viewing, files_behind, hash_zip_members, is_side_file, is_text_file,
};
pub use scalar::Scalar;
pub use set::FrameSet;
pub use sound::{Sound, SoundChange};

#[cfg(test)]
#[path = "../../tests/unit/frames/mod.rs"]
pub mod tests;
