//! The folder of heat maps. Maps from an earlier comparison are replaced, and nothing else is.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Side;
use crate::error::{Error, OnFile, Result};
use crate::frames::{Frame, Input, heat_map};
use crate::report::shown_path;

/// The `Software` text by which a map is known as one of ours.
const MARK: &str = "seedprobe heat map";

pub struct HeatMaps {
    pub folder: PathBuf,
    written: AtomicUsize,
}

impl HeatMaps {
    pub fn prepare(folder: &Path, paths: [&Path; 2], sides: &[Side; 2]) -> Result<Self> {
        let whole = std::path::absolute(folder).on_file("create", folder)?;
        let existing = whole.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
        let is_this =
            |it: &Path| folder.exists() && it.canonicalize().is_ok_and(|it| it == existing);
        for (path, side) in paths.into_iter().zip(sides) {
            let is_inside = path.canonicalize().is_ok_and(|it| existing.starts_with(it));
            // Beside files that were named one by one, maps do no harm unless those are maps too.
            let mut files = side
                .input
                .iter()
                .flat_map(Input::files)
                .filter(|it| !path.exists() || is_heat_map(it));
            if is_inside
                || files.any(|file| is_this(Path::new(".").join(file).parent().unwrap_or(file)))
            {
                let (folder, input) = (shown_path(folder), shown_path(path));
                return Err(Error::Input(format!(
                    "heat maps in {folder} would be among the frames of {input}; choose a folder outside it"
                )));
            }
        }
        Self::in_folder(folder)
    }

    /// For a folder that no frames are read from.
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

    /// `number` is the frame's in A.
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

/// One that has been renamed is the user's now.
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
