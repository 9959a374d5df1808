//! Gathers what a command wrote. What lies outside the run directory is copied there.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use safetensors::tensor::{Dtype, TensorView};

use crate::base::{Error, OnFile, Result, Seed, bail, counted, shown_path, sort_paths};
use crate::frames::{Input, files_behind, is_side_file, is_text_file};
use crate::target::{CommandLine, Sink, Target};
use crate::trial::RunDir;

pub const STDOUT_FILE: &str = "stdout";

/// Tells a file from the same file written again. Its change time cannot be set back.
#[derive(Clone, Copy, PartialEq)]
pub struct FileStamp(u64, u64, [i64; 4]);

impl FileStamp {
    pub fn of(file: &Path) -> std::io::Result<Self> {
        file.metadata().map(|found| Self::from(&found))
    }
}

impl From<&Metadata> for FileStamp {
    fn from(found: &Metadata) -> Self {
        let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
        Self(found.ino(), found.len(), times)
    }
}

pub struct WrittenFiles<'a> {
    /// None for a workflow.
    line: Option<&'a CommandLine>,
    globs: Vec<PathBuf>,
    run_dir: &'a Path,
    /// The trial's own folder.
    folder: PathBuf,
    before: HashMap<PathBuf, FileStamp>,
    /// The file that each copy was made from.
    originals: HashMap<PathBuf, PathBuf>,
}

impl<'a> WrittenFiles<'a> {
    /// Notes which files exist just before the trial in `folder` runs. None unless its frames are files.
    pub fn watch(
        target: &'a Target,
        seed: Seed,
        dir: &'a RunDir,
        folder: &Path,
    ) -> Result<Option<Self>> {
        let line = target.command();
        if line.is_none() && target.outputs().is_empty() {
            return Ok(None);
        }
        let value = target.placeholders(seed, folder);
        let globs =
            target.outputs().iter().map(|glob| target.folder.join(glob.fill(&value))).collect();
        let (folder, (before, originals)) = (folder.to_owned(), Default::default());
        let written = Self { line, globs, run_dir: dir.path(), folder, before, originals };
        Ok(Some(Self { before: written.present()?, ..written }))
    }

    fn present(&self) -> Result<HashMap<PathBuf, FileStamp>> {
        let mut found = HashMap::new();
        for glob in &self.globs {
            for file in files_behind(glob)? {
                let is_evidence =
                    file.starts_with(self.run_dir) && !file.starts_with(self.folder.join("out"));
                if !is_evidence && !self.line.is_some_and(|line| line.excludes(&file)) {
                    let stamp = FileStamp::of(&file).on_file("read", &file)?;
                    found.insert(file, stamp);
                }
            }
        }
        Ok(found)
    }

    /// The frames, and then those of the requests `beside`. None if no output is expected.
    pub fn gather(&mut self, beside: &mut [Self]) -> Result<Option<Input>> {
        let mut files = self.own_files()?;
        for other in beside {
            files.extend(other.own_files()?);
        }
        let advice = "`--output` and `--exclude` choose the files. Text is taken from `--stdout`, or \
                      from files that `--output` names with their ending";
        let input = (!files.is_empty()).then(|| Input::open_output(&files));
        input.transpose().map_err(|cause| Error::Input(format!("{cause}; {advice}")))
    }

    /// The files of the output, all within the trial's folder.
    fn own_files(&mut self) -> Result<Vec<PathBuf>> {
        let mut files = match self.line.map(|line| &line.sink) {
            Some(Sink::Nowhere) => Vec::new(),
            Some(Sink::Stdout) => vec![printed(&self.folder.join(STDOUT_FILE))?],
            Some(Sink::Files(_)) | None => self.written()?,
        };
        let is_text = self.is_named_text(&files);
        if files.iter().any(|file| !file.starts_with(&self.folder)) {
            let copies = self.folder.join("copies");
            fs::create_dir(&copies).on_file("create", &copies)?;
            for (number, file) in files.iter_mut().enumerate() {
                let mut name = OsString::from(format!("{number:04}-"));
                name.push(file.file_name().unwrap_or_default());
                let copy = copies.join(name);
                fs::copy(&file, &copy).on_file("copy", file)?;
                self.originals.insert(copy.clone(), std::mem::replace(file, copy));
            }
        }
        for file in files.iter_mut().filter(|_| is_text) {
            let array = as_one_frame(file, &format!("{} is blank", self.name_of(file)))?;
            let original = self.originals.get(file).unwrap_or(file).clone();
            self.originals.insert(array.clone(), original);
            *file = array;
        }
        Ok(files)
    }

    /// Whether the output is text, and the user has said so: each glob has the ending of a file.
    /// Otherwise a log could be judged in place of pictures that went elsewhere.
    fn is_named_text(&self, files: &[PathBuf]) -> bool {
        let is_met = |glob: &PathBuf| {
            glob.extension().is_some() && files.iter().any(|it| it.extension() == glob.extension())
        };
        !self.globs.is_empty()
            && self.globs.iter().all(is_met)
            && files.iter().all(|file| is_text_file(file) && is_side_file(file))
    }

    /// Fails if the command was to write files and wrote none, whatever they would have held.
    pub fn check_written(&self) -> Result<()> {
        if self.globs.is_empty() { Ok(()) } else { self.written().map(drop) }
    }

    /// The files that the render has written, however it ended.
    pub fn changed(&self) -> Vec<PathBuf> {
        self.written().unwrap_or_default()
    }

    /// What the user calls a file that was gathered.
    pub fn name_of(&self, file: &Path) -> String {
        let file = self.originals.get(file).map_or(file, |original| original);
        shown_path(file.strip_prefix(self.folder.join("out")).unwrap_or(file))
    }

    fn written(&self) -> Result<Vec<PathBuf>> {
        let present = self.present()?;
        let is_new = |(file, stamp): &(&PathBuf, &FileStamp)| self.before.get(*file) != Some(stamp);
        let mut files: Vec<_> = present.iter().filter(is_new).map(|it| it.0.clone()).collect();
        sort_paths(&mut files);
        let places = Vec::from_iter(self.globs.iter().map(|glob| shown_path(glob))).join(" or ");
        match (files.len(), present.len()) {
            (1.., _) => Ok(files),
            (0, 0) => bail!(
                "the command ended without writing to {places}; if it writes elsewhere, name the \
                 files with `--output GLOB`"
            ),
            (0, stale) => bail!(
                "the output is stale: {places} has {}, and this render wrote none; make the \
                 command overwrite them, or give it {{out}}",
                counted(stale, "file")
            ),
        }
    }
}

/// The file of the frames in what a command printed: a picture or a video, or else one frame of its bytes.
fn printed(file: &Path) -> Result<PathBuf> {
    if Input::open(&[file]).is_ok() {
        return Ok(file.to_owned());
    }
    as_one_frame(file, "the command printed nothing; drop `--stdout` if it writes files")
}

/// Saves a file's bytes beside it as an array, and returns that file.
fn as_one_frame(file: &Path, if_blank: &str) -> Result<PathBuf> {
    let bytes = fs::read(file).on_file("read", file)?;
    if bytes.trim_ascii().is_empty() {
        bail!("{if_blank}");
    }
    let array = file.with_added_extension("safetensors");
    TensorView::new(Dtype::U8, vec![bytes.len()], &bytes)
        .and_then(|view| safetensors::serialize_to_file([("0", view)], None, &array))
        .on_file("write", &array)?;
    Ok(array)
}
