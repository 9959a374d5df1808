//! The sizes beyond which a header is not believed. `docs/frames.md` states them.

use super::flaw::{Decoded, flaw};

const GIB: usize = 1 << 30;
pub const PICTURE_BYTES: usize = GIB;
pub const VIDEO_PIXELS: usize = 1 << 27;
pub const TENSOR_BYTES: usize = 32 * GIB;
const HEADER_BYTES: u64 = GIB as u64;
const FRAMES: usize = 1_000_000;

/// The bytes that a picture decodes to.
pub fn picture([height, width, channels]: [usize; 3], value_size: usize) -> Decoded<usize> {
    match product(&[height, width, channels], value_size) {
        Some(0) => Err(flaw!("it claims a picture of {width}x{height} pixels, which is empty")),
        Some(bytes) if bytes <= PICTURE_BYTES => Ok(bytes),
        _ => Err(flaw!(
            "it claims a picture of {width}x{height} pixels, which is over the limit of {} GiB \
             for one decoded picture",
            PICTURE_BYTES / GIB
        )),
    }
}

/// The bytes that a tensor's values take.
pub fn tensor(shape: &[usize], value_size: usize) -> Decoded<usize> {
    // An empty tensor is held to the limit too, so that no product of its sizes can overflow.
    let sizes: Vec<_> = shape.iter().map(|&size| size.max(1)).collect();
    match product(&sizes, value_size) {
        Some(bytes) if bytes <= TENSOR_BYTES => Ok(if shape.contains(&0) { 0 } else { bytes }),
        _ => Err(flaw!(
            "it claims a tensor of shape {shape:?}, which is over the limit of {} GiB for one tensor",
            TENSOR_BYTES / GIB
        )),
    }
}

/// The length of a header or a pickle, which is held in memory.
pub fn header(bytes: u64) -> Decoded<usize> {
    if bytes > HEADER_BYTES {
        return Err(flaw!("it claims a header of {bytes} bytes, which is over the limit of 1 GiB"));
    }
    Ok(bytes as usize)
}

pub fn frames(count: usize) -> Decoded<()> {
    if count > FRAMES {
        return Err(flaw!("it brings the frames over the limit of {FRAMES} for one input"));
    }
    Ok(())
}

fn product(sizes: &[usize], start: usize) -> Option<usize> {
    sizes.iter().try_fold(start, |product, &size| product.checked_mul(size))
}
