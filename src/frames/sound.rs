//! A frame that is a sound: where two differ, and how one is shown and played.

use image::{Rgb, RgbImage};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Extent, Form, Frame};

/// The width and the height of a waveform.
const WAVEFORM: [usize; 2] = [512, 128];
const PAPER: Rgb<u8> = Rgb([24, 24, 28]);
const INK: Rgb<u8> = Rgb([120, 190, 255]);
const INK_OF_A_DIFFERENCE: Rgb<u8> = Rgb([250, 220, 60]);

/// An excerpt is at most this long, and is thinned out to at most this rate, to fit in a page.
const EXCERPT_SECONDS: usize = 8;
const EXCERPT_RATE: usize = 24_000;

#[derive(Clone, Copy)]
pub struct Sound<'a> {
    frame: &'a Frame,
    rate: u32,
}

/// When two sounds part.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct SoundChange {
    /// Of the first sample that differs, or that only one of them has.
    pub from_second: f64,
    /// How long each is.
    pub seconds: [f64; 2],
}

impl<'a> Sound<'a> {
    pub fn of(frame: &'a Frame) -> Option<Self> {
        Some(Self { frame, rate: frame.form.sample_rate()? })
    }

    fn len(self) -> usize {
        self.frame.form.shape[0]
    }

    /// The bytes of one sample of every channel.
    fn step(self) -> usize {
        self.frame.form.shape[1] * self.frame.form.scalar.size()
    }

    /// The values of all channels, from sample `start` up to `end` or its own end.
    fn values(self, start: usize, end: usize) -> Vec<f64> {
        let [start, end] = [start, end].map(|it| it.min(self.len()) * self.step());
        self.frame.form.scalar.decode(&self.frame.bytes[start..end])
    }

    fn first_samples(self, count: usize) -> Frame {
        let form = Form { shape: vec![count, self.frame.form.shape[1]], ..self.frame.form };
        Frame { form, bytes: self.frame.bytes[..count * self.step()].to_vec() }
    }

    /// Both, cut to the length of the shorter.
    pub fn shared_parts(self, other: Self) -> [Frame; 2] {
        [self, other].map(|it| it.first_samples(self.len().min(other.len())))
    }

    pub fn change_to(self, other: Self) -> SoundChange {
        let channels = self.frame.form.shape[1];
        let is_comparable = (self.rate, channels) == (other.rate, other.frame.form.shape[1]);
        let (shared, second) = (self.len().min(other.len()), self.rate as usize);
        let differs_in = |start: usize| {
            let [ours, theirs] = [self, other].map(|it| it.values(start, start + second));
            let first = ours.iter().zip(theirs).position(|(a, b)| a.to_bits() != b.to_bits());
            first.map(|it| start + it / channels)
        };
        let first = is_comparable
            .then(|| (0..shared).step_by(second).find_map(differs_in).unwrap_or(shared));
        SoundChange {
            from_second: first.unwrap_or(0) as f64 / f64::from(self.rate),
            seconds: [self, other].map(|it| it.len() as f64 / f64::from(it.rate)),
        }
    }

    pub fn waveform(self) -> RgbImage {
        plot(self.len(), INK, |start, end| Extent::of(&self.values(start, end)))
    }

    /// The size of the difference over time, with its largest at the full height.
    pub fn map_of_difference(self, other: Self) -> RgbImage {
        let largest = |start, end| {
            let pairs = self.values(start, end).into_iter().zip(other.values(start, end));
            pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
        };
        let (length, second) = (self.len().min(other.len()), self.rate as usize);
        let peak = (0..length)
            .step_by(second)
            .map(|it| largest(it, it + second))
            .fold(f64::MIN_POSITIVE, f64::max);
        plot(length, INK_OF_A_DIFFERENCE, |start, end| {
            let high = largest(start, end) / peak;
            Extent { low: -high, high }
        })
    }

    /// A WAV file of a few seconds from `second` on, in one channel of 16 bits.
    pub fn excerpt(self, second: f64) -> Vec<u8> {
        let (rate, start) = (self.rate as usize, (second * f64::from(self.rate)) as usize);
        let (thinning, values) =
            (rate.div_ceil(EXCERPT_RATE), self.values(start, start + EXCERPT_SECONDS * rate));
        let means = values
            .chunks(thinning * self.frame.form.shape[1])
            .map(|it| it.iter().sum::<f64>() / it.len() as f64);
        let data: Vec<_> = means.flat_map(|it| ((it * 32767.0) as i16).to_le_bytes()).collect();
        let (rate, length) = ((rate / thinning) as u32, data.len() as u32);
        // The format's length, PCM in one channel, the rates of samples and of bytes, and their sizes.
        let format = [16, 1 | 1 << 16, rate, 2 * rate, 2 | 16 << 16].map(u32::to_le_bytes).concat();
        [
            b"RIFF",
            &(36 + length).to_le_bytes()[..],
            b"WAVEfmt ",
            &format,
            b"data",
            &length.to_le_bytes(),
            &data,
        ]
        .concat()
    }
}

/// Draws `length` samples. `extent` gives the least and the greatest value of a stretch of them.
fn plot(length: usize, ink: Rgb<u8>, extent: impl Fn(usize, usize) -> Extent) -> RgbImage {
    let [width, height] = WAVEFORM;
    let row = |value: f64| ((1.0 - value.clamp(-1.0, 1.0)) / 2.0 * (height - 1) as f64) as u32;
    let mut picture = RgbImage::from_pixel(width as u32, height as u32, PAPER);
    for x in 0..width {
        let start = x * length / width;
        let Extent { low, high } = extent(start, ((x + 1) * length / width).max(start + 1));
        (row(high)..=row(low)).for_each(|y| picture.put_pixel(x as u32, y, ink));
    }
    picture
}
