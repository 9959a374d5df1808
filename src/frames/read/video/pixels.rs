//! The pixel formats that ffmpeg is asked for, and the frames that they make.

use super::ReadResult;
use crate::frames::read::image;
use crate::frames::{Form, Frame, FrameKind, Scalar};

/// The packed formats, each with its type and channels. Other RGB becomes one of them without loss.
const PACKED: [(&str, Scalar, usize); 6] = [
    ("rgb24", Scalar::U8, 3),
    ("rgba", Scalar::U8, 4),
    ("rgb48le", Scalar::U16, 3),
    ("rgba64le", Scalar::U16, 4),
    ("gray", Scalar::U8, 1),
    ("gray16le", Scalar::U16, 1),
];

/// The floating-point formats, which have a plane for each channel: green first, then blue and red.
const FLOATING: [(&str, usize); 3] = [("gbrpf32le", 3), ("gbrapf32le", 4), ("grayf32le", 1)];

/// A list for the `format` filter, which keeps a frame as it is if its format is listed.
pub fn accepted(as_rgb: bool) -> String {
    let mut names: Vec<_> = PACKED.iter().map(|format| format.0.to_owned()).collect();
    names.extend(FLOATING.map(|format| format.0.to_owned()));
    if !as_rgb {
        for chroma in ["420", "422", "444"] {
            let depths = ["", "9le", "10le", "12le", "14le", "16le"];
            names.extend(depths.map(|depth| format!("yuv{chroma}p{depth}")));
            names.extend(["", "10le", "16le"].map(|depth| format!("yuva{chroma}p{depth}")));
            names.push(format!("yuvj{chroma}p"));
        }
        let rare = "yuva422p12le yuva444p12le yuv410p yuv411p yuv440p yuvj411p yuvj440p";
        names.extend(rare.split(' ').map(str::to_owned));
    }
    names.join("|")
}

/// How one frame lies in ffmpeg's output.
pub struct PixelLayout {
    shape: [usize; 3],
    scalar: Scalar,
    /// For planes of YUV: how many rows and how many columns share one U and V, and a value's bits.
    planar: Option<([usize; 2], u32)>,
}

impl PixelLayout {
    pub fn of(format: &str, height: usize, width: usize) -> ReadResult<Self> {
        if let Some(&(_, scalar, channels)) = PACKED.iter().find(|it| it.0 == format) {
            return Ok(Self { shape: [height, width, channels], scalar, planar: None });
        }
        if let Some(&(_, channels)) = FLOATING.iter().find(|it| it.0 == format) {
            return Ok(Self {
                shape: [height, width, channels],
                scalar: Scalar::F32,
                planar: None,
            });
        }
        let yuv = || {
            let (chroma, depth) = format.strip_prefix("yuv")?.split_once('p')?;
            let shared = match chroma.trim_start_matches(['a', 'j']) {
                "444" => [1, 1],
                "422" => [1, 2],
                "411" => [1, 4],
                "440" => [2, 1],
                "420" => [2, 2],
                "410" => [4, 4],
                _ => return None,
            };
            let bits = if depth.is_empty() { 8 } else { depth.strip_suffix("le")?.parse().ok()? };
            Some(Self {
                shape: [height, width, if chroma.starts_with('a') { 4 } else { 3 }],
                scalar: if bits == 8 { Scalar::U8 } else { Scalar::U16 },
                planar: Some((shared, bits)),
            })
        };
        yuv().ok_or_else(|| error!("video in {format} is not supported; save its frames as EXR"))
    }

    /// The bytes of one frame.
    pub fn length(&self) -> usize {
        let [height, width, channels] = self.shape;
        let values = self.planar.map_or(channels * height * width, |([down, across], _)| {
            let chroma = height.div_ceil(down) * width.div_ceil(across);
            (channels - 2) * height * width + 2 * chroma
        });
        values * self.scalar.size()
    }

    pub fn frame(&self, bytes: &[u8]) -> Frame {
        if self.scalar == Scalar::F32 {
            let mut planes: Vec<_> = bytes.chunks_exact(bytes.len() / self.shape[2]).collect();
            planes.get_mut(..3).into_iter().for_each(|colours| colours.rotate_right(1));
            return image::picture(self.scalar, self.shape, image::interleave(&planes, 4));
        }
        let Some((shared, bits)) = self.planar else {
            let form = Form::picture(FrameKind::Picture, self.scalar, self.shape);
            return Frame::new(form, bytes.to_vec());
        };
        let mut pixels = match (self.scalar.size(), self.shape[2]) {
            (1, 3) => interleave::<1, 3>(bytes, self.shape, shared),
            (1, _) => interleave::<1, 4>(bytes, self.shape, shared),
            (_, 3) => interleave::<2, 3>(bytes, self.shape, shared),
            _ => interleave::<2, 4>(bytes, self.shape, shared),
        };
        if (9..16).contains(&bits) {
            // Repeating the top bits below the others takes the greatest value to 65535.
            for slot in pixels.as_chunks_mut().0 {
                let value = u16::from_le_bytes(*slot);
                *slot = (value << (16 - bits) | value >> (2 * bits - 16)).to_le_bytes();
            }
        }
        Frame::new(Form::picture(FrameKind::Yuv, self.scalar, self.shape), pixels)
    }
}

/// Gives each pixel its Y, the U and V that it shares, and its alpha. A value has `N` bytes.
fn interleave<const N: usize, const CHANNELS: usize>(
    planes: &[u8],
    [height, width, _]: [usize; 3],
    [down, across]: [usize; 2],
) -> Vec<u8> {
    let chroma_width = width.div_ceil(across);
    let (luma, rest) = planes.as_chunks::<N>().0.split_at(height * width);
    let (us, rest) = rest.split_at(height.div_ceil(down) * chroma_width);
    let (vs, alpha) = rest.split_at(us.len());
    let mut bytes = vec![0; height * width * CHANNELS * N];
    let pixels = bytes.as_chunks_mut::<N>().0.as_chunks_mut::<CHANNELS>().0;
    let shift = across.trailing_zeros();
    let rows = pixels.chunks_exact_mut(width).zip(luma.chunks_exact(width));
    for (y, (row, lumas)) in rows.enumerate() {
        let [us, vs] = [us, vs].map(|plane| &plane[y / down * chroma_width..][..chroma_width]);
        for (x, (pixel, &luma)) in row.iter_mut().zip(lumas).enumerate() {
            (pixel[0], pixel[1], pixel[2]) = (luma, us[x >> shift], vs[x >> shift]);
        }
    }
    pixels.iter_mut().zip(alpha).for_each(|(pixel, &alpha)| pixel[CHANNELS - 1] = alpha);
    bytes
}
