//! Gathers what a command wrote. Nothing of the user's is ever moved or deleted: it is copied.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, OnFile, Result};
use crate::frames::{Input, files_behind};
use crate::natural::sort_paths;
use crate::probe::{CommandLine, Placeholder, Sink};
use crate::report::{counted, shown_path};

pub const STDOUT_FILE: &str = "stdout";

/// Tells a file from the same file written again. Its change time cannot be set back.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u64, u64, [i64; 4]);

impl Stamp {
    pub fn of(file: &Path) -> std::io::Result<Self> {
        let it = file.metadata()?;
        Ok(Self(it.ino(), it.len(), [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()]))
    }
}

pub struct Harvest<'a> {
    line: &'a CommandLine,
    globs: Vec<PathBuf>,
    run_dir: &'a Path,
    /// The trial's own.
    folder: PathBuf,
    before: HashMap<PathBuf, Stamp>,
    /// Of the copies.
    originals: HashMap<PathBuf, PathBuf>,
}

impl<'a> Harvest<'a> {
    /// To be made just before the command runs in `start`.
    pub fn prepare(
        line: &'a CommandLine,
        value: &impl Fn(Placeholder) -> OsString,
        start: &Path,
        run_dir: &'a Path,
        folder: &Path,
    ) -> Result<Self> {
        let globs = match &line.sink {
            Sink::Files(globs) => globs.iter().map(|glob| start.join(glob.fill(value))).collect(),
            Sink::Stdout | Sink::Nowhere => Vec::new(),
        };
        let (folder, (before, originals)) = (folder.to_owned(), Default::default());
        let mut harvest = Self { line, globs, run_dir, folder, before, originals };
        harvest.before = harvest.present()?;
        Ok(harvest)
    }

    fn present(&self) -> Result<HashMap<PathBuf, Stamp>> {
        let mut found = HashMap::new();
        for glob in &self.globs {
            for file in files_behind(glob)? {
                let is_evidence =
                    file.starts_with(self.run_dir) && !file.starts_with(self.folder.join("out"));
                let mut endings =
                    (0..file.iter().count()).map(|skip| PathBuf::from_iter(file.iter().skip(skip)));
                if !is_evidence && !endings.any(|ending| self.line.exclude.is_match(ending)) {
                    let stamp = Stamp::of(&file).on_file("read", &file)?;
                    found.insert(file, stamp);
                }
            }
        }
        Ok(found)
    }

    /// The frames, all within the trial's folder. None if the command is not expected to have any.
    pub fn gather(&mut self) -> Result<Option<Input>> {
        let mut files = match &self.line.sink {
            Sink::Nowhere => return Ok(None),
            Sink::Stdout => return printed(&self.folder.join(STDOUT_FILE)).map(Some),
            Sink::Files(_) => self.written()?,
        };
        if files.iter().any(|file| !file.starts_with(&self.folder)) {
            let copies = self.folder.join("copies");
            fs::create_dir(&copies).on_file("create", &copies)?;
            for (number, file) in files.iter_mut().enumerate() {
                let mut name = OsString::from(format!("{number:04}-"));
                name.push(file.file_name().unwrap_or_default());
                fs::copy(&file, copies.join(&name)).on_file("copy", file)?;
                self.originals
                    .insert(copies.join(&name), std::mem::replace(file, copies.join(name)));
            }
        }
        let advice = "`--output` and `--exclude` choose the files, and `--stdout` takes text";
        Input::open(&files).map(Some).map_err(|cause| Error::Input(format!("{cause}; {advice}")))
    }

    /// Fails if the command was to write files and wrote none, whatever they would have held.
    pub fn check_written(&self) -> Result<()> {
        match self.line.sink {
            Sink::Files(_) => self.written().map(drop),
            Sink::Stdout | Sink::Nowhere => Ok(()),
        }
    }

    /// What the user calls a file that was gathered.
    pub fn name_of(&self, file: &Path) -> String {
        let file = self.originals.get(file).map_or(file, |original| original);
        shown_path(file.strip_prefix(self.folder.join("out")).unwrap_or(file))
    }

    fn written(&self) -> Result<Vec<PathBuf>> {
        let present = self.present()?;
        let is_new = |(file, stamp): &(&PathBuf, &Stamp)| self.before.get(*file) != Some(stamp);
        let mut files: Vec<_> = present.iter().filter(is_new).map(|it| it.0.clone()).collect();
        sort_paths(&mut files);
        let places = Vec::from_iter(self.globs.iter().map(|glob| shown_path(glob))).join(" or ");
        match (files.len(), present.len()) {
            (1.., _) => Ok(files),
            (0, 0) => Err(Error::Input(format!(
                "the command ended without writing to {places}; if it writes elsewhere, name the \
                 files with `--output GLOB`"
            ))),
            (0, stale) => Err(Error::Input(format!(
                "the output is stale: {places} has {}, and this render wrote none; make the \
                 command overwrite them, or give it {{out}}",
                counted(stale, "file")
            ))),
        }
    }
}

/// A picture or a video is decoded. Anything else is one frame of bytes.
fn printed(file: &Path) -> Result<Input> {
    if let Ok(input) = Input::open(&[file]) {
        return Ok(input);
    }
    let bytes = fs::read(file).on_file("read", file)?;
    if bytes.trim_ascii().is_empty() {
        return Err(Error::Input(
            "the command printed nothing; drop `--stdout` if it writes files".into(),
        ));
    }
    let array = file.with_extension("safetensors");
    let view =
        safetensors::tensor::TensorView::new(safetensors::Dtype::U8, vec![bytes.len()], &bytes);
    view.and_then(|view| safetensors::serialize_to_file([("0", view)], None, &array))
        .on_file("write", &array)?;
    Input::open(&[array])
}
