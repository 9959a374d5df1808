//! Small pictures that are written into the page itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, RgbImage};

/// In pixels. The page shows a picture a little smaller.
pub const SIDE: usize = 128;

/// What a picture of a frame with this height and width may take.
pub fn allowance([height, width, _]: [usize; 3]) -> usize {
    height.saturating_mul(width).saturating_mul(3).saturating_add(300).clamp(1000, 9000)
}

/// Lossless where that fits in `most` bytes, and otherwise as large as fits.
pub fn address(picture: RgbImage, most: usize) -> Option<String> {
    let picture = DynamicImage::from(picture);
    let longest = picture.width().max(picture.height());
    let sides = [4, 3, 2, 1].map(|quarters| (SIDE as u32).min(longest) * quarters / 4);
    sides.into_iter().find_map(|side| {
        let small =
            if side < longest { &picture.thumbnail(side.max(1), side.max(1)) } else { &picture };
        let (mut png, mut jpeg) = (Vec::new(), Vec::new());
        small.write_with_encoder(PngEncoder::new(&mut png)).ok()?;
        small.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 80)).ok()?;
        let (kind, bytes) =
            [("png", png), ("jpeg", jpeg)].into_iter().find(|it| it.1.len() <= most)?;
        Some(format!("data:image/{kind};base64,{}", STANDARD.encode(bytes)))
    })
}
