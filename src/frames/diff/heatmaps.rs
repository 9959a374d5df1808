//! Heat maps, which show where two frames differ.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use image::{Rgb, RgbImage};

use super::Side;
use crate::base::{OnFile, Result, bail, shown_path};
use crate::frames::{Extent, Frame, FrameKind, Input, Sound};

/// The colours from the least difference to the largest. The first is bright enough to see alone.
const COLOUR_SCALE: [[f32; 3]; 4] =
    [[130.0, 40.0, 190.0], [225.0, 50.0, 90.0], [255.0, 150.0, 30.0], [255.0, 250.0, 170.0]];
const NOT_FINITE: Rgb<u8> = Rgb([0, 255, 255]);
const OUTLINE: Rgb<u8> = Rgb([255, 255, 255]);

/// The most differing pixels that get a box each. So few are otherwise easy to miss.
const MOST_OUTLINED: usize = 32;

/// The `Software` text by which a map is known as one of ours.
const MARK: &str = "seedprobe heat map";

/// A folder of heat maps. Maps from an earlier comparison are replaced, and nothing else is.
pub struct HeatMaps {
    pub folder: PathBuf,
    written: AtomicUsize,
}

impl HeatMaps {
    /// Opens `folder`, unless maps in it would be read as frames of either side.
    pub fn prepare(folder: &Path, paths: [&Path; 2], sides: &[Side; 2]) -> Result<Self> {
        let whole = std::path::absolute(folder).on_file("create", folder)?;
        let existing = whole.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
        let is_this =
            |it: &Path| folder.exists() && it.canonicalize().is_ok_and(|it| it == existing);
        for (path, side) in paths.into_iter().zip(sides) {
            let is_inside = path.canonicalize().is_ok_and(|it| existing.starts_with(it));
            // Beside files that were named one by one, maps do no harm unless those are maps too.
            let files = side.input.iter().flat_map(Input::files);
            let mut files = files.filter(|it| !path.exists() || is_heat_map(it));
            let is_beside = |it: &Path| is_this(Path::new(".").join(it).parent().unwrap_or(it));
            if is_inside || files.any(is_beside) {
                let (folder, input) = (shown_path(folder), shown_path(path));
                let advice = "choose a folder outside it";
                bail!("heat maps in {folder} would be among the frames of {input}; {advice}");
            }
        }
        Self::in_folder(folder)
    }

    /// Opens a folder that no frames are read from.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).on_file("create", folder)?;
        for entry in fs::read_dir(folder).on_file("read", folder)? {
            let path = entry.on_file("read", folder)?.path();
            if is_heat_map(&path) {
                fs::remove_file(&path).on_file("replace", &path)?;
            }
        }
        Ok(Self { folder: folder.to_owned(), written: AtomicUsize::new(0) })
    }

    /// The file for the frame that has this number in A.
    pub fn path(&self, number: usize) -> PathBuf {
        self.folder.join(format!("heatmap-{number:04}.png"))
    }

    pub fn written(&self) -> usize {
        self.written.load(Ordering::Relaxed)
    }

    pub fn write(&self, number: usize, one: &Frame, other: &Frame) -> Result<()> {
        let (path, map) = (self.path(number), heat_map(one, other, [256, 2048]));
        let file = File::create_new(&path).on_file("write", &path)?;
        let mut encoder = png::Encoder::new(BufWriter::new(file), map.width(), map.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let saved = encoder.add_text_chunk("Software".to_owned(), MARK.to_owned()).and_then(|()| {
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&map)?;
            writer.finish()
        });
        self.written.fetch_add(1, Ordering::Relaxed);
        saved.on_file("write", &path)
    }
}

/// Whether seedprobe wrote this map. One that has been renamed is the user's now.
fn is_heat_map(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let number = name.and_then(|name| name.strip_prefix("heatmap-")?.strip_suffix(".png"));
    let has_mark = || {
        let png = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
        Some(png.info().uncompressed_latin1_text.iter().any(|chunk| chunk.text == MARK))
    };
    number.is_some_and(|it| it.parse::<usize>().is_ok())
        && path.is_file()
        && has_mark() == Some(true)
}

/// One pixel of the map, which may stand for several of the frame.
#[derive(Clone, Copy, Default)]
struct MapCell {
    /// The largest difference in it. Infinite where only one frame has a number.
    gap: f64,
    shade: f64,
}

/// Draws the first frame in dark grey, under the differences in colour. The shapes must agree. A
/// small frame is enlarged to about `least_side`, and a large one is pooled down to `most_side`.
pub fn heat_map(one: &Frame, other: &Frame, [least_side, most_side]: [usize; 2]) -> RgbImage {
    if let Some((one, other)) = Sound::of(one).zip(Sound::of(other)) {
        return one.map_of_difference(other);
    }
    let (cells, columns) = cells(&one.widened(&other.form), &other.widened(&one.form), most_side);
    let rows = cells.len() / columns;
    let largest = Extent::of(&Vec::from_iter(cells.iter().map(|cell| cell.gap))).high;
    let shades = Extent::of(&Vec::from_iter(cells.iter().map(|cell| cell.shade)));
    let zoom = least_side.div_ceil(rows.max(columns));
    let cell = |x: u32, y: u32| cells[y as usize / zoom * columns + x as usize / zoom];
    let mut map =
        RgbImage::from_fn((columns * zoom) as u32, (rows * zoom) as u32, |x, y| match cell(x, y) {
            MapCell { gap: 0.0, shade } => {
                Rgb([15 + (55.0 * (shade - shades.low) / (shades.high - shades.low)) as u8; 3])
            }
            MapCell { gap: f64::INFINITY, .. } => NOT_FINITE,
            MapCell { gap, .. } => colour((gap / largest) as f32),
        });
    let spots = map.enumerate_pixels().map(|(x, y, _)| (x, y));
    let spots: Vec<_> =
        spots.filter(|&(x, y)| cell(x, y).gap > 0.0).take(MOST_OUTLINED + 1).collect();
    if zoom == 1 && spots.len() <= MOST_OUTLINED {
        outline(&mut map, &spots, |x, y| cell(x, y).gap == 0.0);
    }
    map
}

/// The cells by row, and how many are in a row. A tensor is laid out as a square, in its own order.
fn cells(one: &Frame, other: &Frame, most_side: usize) -> (Vec<MapCell>, usize) {
    let count = one.bytes.len() / one.form.scalar.size();
    let [height, width, channels] = match (one.form.kind, &one.form.shape[..]) {
        (FrameKind::Tensor, [] | [_] | [_, _, _, ..]) => {
            let side = count.isqrt().max(1);
            [count.div_ceil(side), side, 1]
        }
        _ => one.form.grid(),
    };
    let (down, across) = (height.div_ceil(most_side), width.div_ceil(most_side));
    let columns = width.div_ceil(across);
    let mut cells = vec![MapCell::default(); height.div_ceil(down) * columns];
    let [ones, others] = [one, other].map(|frame| {
        let scalar = frame.form.scalar;
        frame.bytes.chunks(width * channels * scalar.size()).map(move |row| scalar.decode(row))
    });
    for (y, (left, right)) in ones.zip(others).enumerate() {
        for (x, (a, b)) in left.chunks(channels).zip(right.chunks(channels)).enumerate() {
            let cell = &mut cells[y / down * columns + x / across];
            cell.gap = a.iter().zip(b).map(|(&a, &b)| gap(a, b)).fold(cell.gap, f64::max);
            let shown = if one.form.kind == FrameKind::Yuv { 1 } else { channels.min(3) };
            cell.shade = a[..shown].iter().sum();
        }
    }
    (cells, columns)
}

fn gap(a: f64, b: f64) -> f64 {
    if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { (a - b).abs().min(f64::INFINITY) }
}

fn colour(share: f32) -> Rgb<u8> {
    let place = share * (COLOUR_SCALE.len() - 1) as f32;
    let below = (place as usize).min(COLOUR_SCALE.len() - 2);
    let (from, to, along) = (COLOUR_SCALE[below], COLOUR_SCALE[below + 1], place - below as f32);
    Rgb(std::array::from_fn(|i| (from[i] + (to[i] - from[i]) * along) as u8))
}

/// Draws a box around each spot, over the pixels that are free.
fn outline(map: &mut RgbImage, spots: &[(u32, u32)], is_free: impl Fn(u32, u32) -> bool) {
    const REACH: u32 = 8;
    for (x, y, pixel) in map.enumerate_pixels_mut() {
        let nearest = spots.iter().map(|spot| spot.0.abs_diff(x).max(spot.1.abs_diff(y))).min();
        if nearest == Some(REACH) && is_free(x, y) {
            *pixel = OUTLINE;
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/frames/diff/heatmaps.rs"]
mod tests;
