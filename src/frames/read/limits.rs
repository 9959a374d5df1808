//! The largest sizes that a file may claim. `docs/contributing/frames.md` states them.

use super::ReadResult;

const GIB: usize = 1 << 30;
pub const PICTURE_BYTES: usize = GIB;
pub const VIDEO_PIXELS: usize = 1 << 27;
pub const TENSOR_BYTES: usize = 32 * GIB;
const HEADER_BYTES: usize = GIB;
const FRAMES: usize = 1_000_000;

/// Checks the size of a picture, and returns the bytes that it decodes to.
pub fn picture([height, width, channels]: [usize; 3], value_size: usize) -> ReadResult<usize> {
    match product(&[height, width, channels], value_size) {
        Some(0) => Err(error!("it claims a picture of {width}x{height} pixels, which is empty")),
        Some(bytes) if bytes <= PICTURE_BYTES => Ok(bytes),
        _ => Err(error!(
            "it claims a picture of {width}x{height} pixels, which is over the limit of {} GiB \
             for one decoded picture",
            PICTURE_BYTES / GIB
        )),
    }
}

/// Checks the size of a tensor, and returns the bytes that its values take.
pub fn tensor(shape: &[usize], value_size: usize) -> ReadResult<usize> {
    // An empty tensor is held to the limit too, so that no product of its sizes can overflow.
    let sizes: Vec<_> = shape.iter().map(|&size| size.max(1)).collect();
    match product(&sizes, value_size) {
        Some(bytes) if bytes <= TENSOR_BYTES => Ok(if shape.contains(&0) { 0 } else { bytes }),
        _ => Err(error!(
            "it claims a tensor of shape {shape:?}, which is over the limit of {} GiB for one \
             tensor",
            TENSOR_BYTES / GIB
        )),
    }
}

/// Checks the length of a header or a pickled string, which is held in memory.
pub fn header(bytes: u64) -> ReadResult<usize> {
    ensure!(
        bytes <= HEADER_BYTES as u64,
        "it claims a header of {bytes} bytes, which is over the limit of {} GiB",
        HEADER_BYTES / GIB
    );
    Ok(bytes as usize)
}

pub fn frames(count: usize) -> ReadResult<()> {
    ensure!(count <= FRAMES, "it brings the frames over the limit of {FRAMES} for one input");
    Ok(())
}

fn product(sizes: &[usize], start: usize) -> Option<usize> {
    sizes.iter().try_fold(start, |product, &size| product.checked_mul(size))
}
