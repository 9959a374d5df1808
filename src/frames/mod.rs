//! Frames: decoding, hashing, differences and pictures.

mod channels;
mod difference;
mod distance;
mod fingerprint;
mod frame;
mod hash;
mod heatmap;
mod picture;
mod read;
mod scalar;
mod set;
mod sketch;

pub use difference::{Difference, Likeness};
pub use distance::Distance;
pub use fingerprint::Fingerprint;
pub use frame::{Form, Frame, Kind};
pub use hash::{FrameHash, HASH_VERSION};
pub use heatmap::heat_map;
pub use picture::{Extent, draw};
pub use read::{Input, Item, Label, files_behind, is_text_file};
pub use set::FrameSet;
pub use sketch::Sketch;
