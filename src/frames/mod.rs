//! Frames: decoding, hashing, distances and pictures.

mod distance;
mod frame;
mod layout;
mod picture;
mod set;
mod tensors;

pub use distance::Distance;
pub use frame::{Fingerprint, FrameHash};
pub use set::FrameSet;
pub use tensors::TensorFile;
