//! One decoded frame: its form and its values.

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scalar;

/// What the axes of a frame mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// Height and width, and channels unless it is grey.
    Picture,
    /// A picture whose channels are a video's own Y, U and V, and perhaps alpha.
    Yuv,
    /// Any shape, such as a layer's weights.
    Tensor,
    /// A whole sound: its samples and its channels, with this many samples in a second.
    Sound(u32),
}

/// A frame's kind, type and shape: all but its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(into = "FormJson")]
#[schemars(with = "FormJson", description = "")]
pub struct Form {
    pub kind: FrameKind,
    pub scalar: Scalar,
    pub shape: Vec<usize>,
}

impl Form {
    pub fn picture(kind: FrameKind, scalar: Scalar, [height, width, channels]: [usize; 3]) -> Self {
        let shape = if channels == 1 { vec![height, width] } else { vec![height, width, channels] };
        Self { kind, scalar, shape }
    }

    /// The form that a listing describes. It does not give the kind, so this goes by the shape.
    pub fn named(type_name: &str, shape: Vec<usize>) -> Option<Self> {
        shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))?;
        let (kind, scalar) = match (type_name, &shape[..]) {
            (_, [_, _]) if let Some((scalar, rate)) = type_name.split_once('@') => {
                let rate = rate.strip_suffix("Hz")?.parse().ok().filter(|&it| it > 0)?;
                (FrameKind::Sound(rate), scalar.parse().ok()?)
            }
            ("yuv8", _) => (FrameKind::Yuv, Scalar::U8),
            ("yuv16", _) => (FrameKind::Yuv, Scalar::U16),
            (_, [_, _] | [_, _, 3 | 4]) => (FrameKind::Picture, type_name.parse().ok()?),
            _ => (FrameKind::Tensor, type_name.parse().ok()?),
        };
        Some(Self { kind, scalar, shape })
    }

    pub fn type_name(&self) -> String {
        let scalar: &str = self.scalar.into();
        match (self.kind, self.scalar) {
            (FrameKind::Yuv, Scalar::U8) => "yuv8".to_owned(),
            (FrameKind::Yuv, _) => "yuv16".to_owned(),
            (FrameKind::Sound(rate), _) => format!("{scalar}@{rate}Hz"),
            _ => scalar.to_owned(),
        }
    }

    pub fn is_picture(&self) -> bool {
        matches!(self.kind, FrameKind::Picture | FrameKind::Yuv)
    }

    /// How many samples it has in a second, if it is a sound.
    pub fn sample_rate(&self) -> Option<u32> {
        if let FrameKind::Sound(rate) = self.kind { Some(rate) } else { None }
    }

    /// Whether it is plain bytes, as text is.
    pub fn is_text(&self) -> bool {
        self.type_name() == "u8" && self.shape.len() == 1
    }

    pub fn is_sound(&self) -> bool {
        self.sample_rate().is_some()
    }

    pub fn shape_name(&self) -> String {
        if self.shape.is_empty() { "scalar".to_owned() } else { self.shape.iter().join("x") }
    }

    /// Reads what `shape_name` wrote.
    pub fn parse_shape(name: &str) -> Option<Vec<usize>> {
        name.split('x').filter(|_| name != "scalar").map(|size| size.parse().ok()).collect()
    }

    /// Rows, columns, and the values in each cell: a picture's height, width and channels.
    pub fn grid(&self) -> [usize; 3] {
        match &self.shape[..] {
            [] => [1, 1, 1],
            [length] => [1, *length, 1],
            [rows, columns, rest @ ..] => [*rows, *columns, rest.iter().product()],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether `Frame::new` may remove channels: true of grey, RGB and RGBA in 8 or 16 bits.
    pub(super) fn has_optional_channels(&self) -> bool {
        self.is_picture()
            && self.scalar.white().is_some()
            && matches!(self.shape[..], [_, _] | [_, _, 3 | 4])
    }

    /// Whether each value has its counterpart, once a grey or opaque picture is given channels.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let both_pictures = self.has_optional_channels() && other.has_optional_channels();
        self.shape == other.shape || (both_pictures && self.shape[..2] == other.shape[..2])
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.type_name(), self.shape_name())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FormJson {
    pub r#type: String,
    pub shape: Vec<usize>,
}

impl From<Form> for FormJson {
    fn from(form: Form) -> Self {
        Self { r#type: form.type_name(), shape: form.shape }
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub form: Form,
    /// Little-endian values in the order of the shape.
    pub bytes: Vec<u8>,
}

impl Frame {
    /// Makes a frame without an opaque alpha, or three colours that are all one grey, so that equal
    /// pixels make equal frames.
    pub fn new(mut form: Form, mut bytes: Vec<u8>) -> Self {
        if form.has_optional_channels() {
            let [height, width, channels] = form.grid();
            let narrow = if form.scalar.size() == 1 { narrow::<1> } else { narrow::<2> };
            let channels = narrow(&mut bytes, channels, form.kind == FrameKind::Picture);
            form = Form::picture(form.kind, form.scalar, [height, width, channels]);
        }
        Self { form, bytes }
    }

    /// The frame with as many channels as `other` has, if that is more.
    pub(super) fn widened(&self, other: &Form) -> Cow<'_, Self> {
        let ([height, width, from], [.., to]) = (self.form.grid(), other.grid());
        if from >= to {
            return Cow::Borrowed(self);
        }
        let form = Form::picture(self.form.kind, self.form.scalar, [height, width, to]);
        Cow::Owned(Self { bytes: spread(&self.bytes, form.scalar.size(), from, to), form })
    }

    pub fn values(&self) -> Vec<f64> {
        self.form.scalar.decode(&self.bytes)
    }

    /// The values in parts that are small enough to stay in the processor's cache.
    pub(super) fn values_in_parts(&self) -> impl Iterator<Item = Vec<f64>> {
        self.bytes.chunks(1 << 13).map(|part| self.form.scalar.decode(part))
    }

    pub fn has_nan(&self) -> bool {
        self.form.scalar.is_float() && self.values_in_parts().flatten().any(f64::is_nan)
    }
}

/// Removes the redundant channels from values of `N` bytes, and returns how many are left.
fn narrow<const N: usize>(bytes: &mut Vec<u8>, mut channels: usize, grey: bool) -> usize {
    if channels == 4 && pixels::<N, 4>(bytes).iter().all(|pixel| pixel[3] == [u8::MAX; N]) {
        keep_first::<N, 4, 3>(bytes);
        channels = 3;
    }
    if channels == 3 && grey && pixels::<N, 3>(bytes).iter().all(|[r, g, b]| r == g && g == b) {
        keep_first::<N, 3, 1>(bytes);
        channels = 1;
    }
    channels
}

fn pixels<const N: usize, const CHANNELS: usize>(bytes: &[u8]) -> &[[[u8; N]; CHANNELS]] {
    bytes.as_chunks().0.as_chunks().0
}

fn keep_first<const N: usize, const FROM: usize, const TO: usize>(bytes: &mut Vec<u8>) {
    let count = bytes.len() / (N * FROM);
    for pixel in 0..count {
        bytes.copy_within(pixel * N * FROM..pixel * N * FROM + N * TO, pixel * N * TO);
    }
    bytes.truncate(count * N * TO);
}

/// Turns grey, grey with alpha, or colour into colour (`to` 3) or colour with alpha (`to` 4).
pub fn spread(bytes: &[u8], size: usize, from: usize, to: usize) -> Vec<u8> {
    let mut wider = vec![u8::MAX; bytes.len() / from * to];
    for (old, new) in bytes.chunks_exact(size * from).zip(wider.chunks_exact_mut(size * to)) {
        if from >= 3 {
            new[..old.len()].copy_from_slice(old);
            continue;
        }
        let (grey, alpha) = old.split_at(size);
        let (colours, rest) = new.split_at_mut(3 * size);
        colours.chunks_exact_mut(size).for_each(|colour| colour.copy_from_slice(grey));
        rest[..alpha.len()].copy_from_slice(alpha);
    }
    wider
}
