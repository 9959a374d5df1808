//! Finds the files behind a path, a folder or a glob, and puts them in the order that people mean.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use super::Input;
use super::format::{self, Format, KNOWN, UnknownFiles};
use crate::base::{Error, OnFile, Result, counted, shown_path, sort_paths};

/// A file that holds frames.
pub struct SourceFile {
    pub path: Arc<Path>,
    /// Its name in reports.
    pub label: Arc<str>,
    pub format: Format,
}

impl Input {
    /// Finds the files behind `paths`, each of which is a file, a folder or a glob.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::find(paths, UnknownFiles::Refuse)
    }

    /// The same for what a trial wrote. Its side files are hashed, so one of an unknown kind is not lost.
    pub fn open_output(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::find(paths, UnknownFiles::Skip)
    }

    fn find(paths: &[impl AsRef<Path>], unknown: UnknownFiles) -> Result<Self> {
        let (mut files, mut side_files, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths.iter().map(AsRef::as_ref) {
            if !expand(path, &mut files, &mut side_files)? {
                return Err(Error::Input(format!("no file matches {}", shown_path(path))));
            }
        }
        sort_paths(&mut files);
        sort_paths(&mut side_files);
        files.dedup();

        let first = paths[0].as_ref();
        let folder = Some(first).filter(|path| paths.len() == 1 && path.is_dir());
        for file in files {
            let Some(format) = format::identify(&file, unknown).on_file("read", &file)? else {
                side_files.push(file);
                continue;
            };
            let label = folder.and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(&file);
            let label = label.to_string_lossy().into();
            sources.push(SourceFile { path: file.into(), label, format });
        }
        let name = match paths.len() - 1 {
            0 => shown_path(first),
            others => format!("{} and {}", shown_path(first), counted(others, "other path")),
        };
        if sources.is_empty() {
            let cause = match &side_files[..] {
                [] => "it is empty".to_owned(),
                [only] if only == first => {
                    format!("it is a side file, such as text or an archive; {KNOWN}")
                }
                all => format!("it holds only {}", counted(all.len(), "side file")),
            };
            return Err(Error::Input(format!("no frames in {name}: {cause}")));
        }
        Ok(Self { name, sources, side_files, as_rgb: false, axes: None })
    }
}

/// The files that a path, a folder or a glob stands for just now, which may be none.
pub fn files_behind(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if path.exists() || has_wildcard(path) {
        expand(path, &mut files, &mut Vec::new())?;
    }
    Ok(files)
}

/// Adds the files behind one path. Returns false for a glob that matches nothing.
fn expand(path: &Path, files: &mut Vec<PathBuf>, side_files: &mut Vec<PathBuf>) -> Result<bool> {
    // A name such as `take[1].png` is a glob only if there is no such file.
    let is_glob = has_wildcard(path) && path.symlink_metadata().is_err();
    let roots = if is_glob { matches(path)? } else { vec![path.to_owned()] };
    roots.iter().try_for_each(|root| walk(root, !is_glob, files, side_files))?;
    Ok(!roots.is_empty())
}

/// Adds the files at or below `root`. What is hidden is left out, unless the user chose it.
fn walk(
    root: &Path,
    was_chosen: bool,
    files: &mut Vec<PathBuf>,
    side_files: &mut Vec<PathBuf>,
) -> Result<()> {
    if !was_chosen && is_hidden(root) {
        side_files.push(root.to_owned());
        return Ok(());
    }
    let kind = root.metadata().on_file("read", root)?;
    if !kind.is_dir() {
        if was_chosen && !kind.is_file() {
            return Err("it is a pipe or a device; save it to a file first").on_file("read", root);
        }
        if kind.is_file() { files } else { side_files }.push(root.to_owned());
        return Ok(());
    }
    let mut entries = WalkDir::new(root).follow_links(true).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(root);
                let cause =
                    error.io_error().map_or("its links form a loop".into(), |it| it.to_string());
                if path != root && is_hidden(path) {
                    side_files.push(path.to_owned());
                    continue;
                }
                return Err(cause).on_file("read", path);
            }
        };
        let (kind, hidden) = (entry.file_type(), is_hidden(entry.path()));
        if kind.is_dir() && hidden {
            entries.skip_current_dir();
        }
        if kind.is_file() && !hidden {
            files.push(entry.into_path());
        } else if hidden || !kind.is_dir() {
            side_files.push(entry.into_path());
        }
    }
    Ok(())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn has_wildcard(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte))
}

/// The files and folders that a glob matches.
fn matches(glob: &Path) -> Result<Vec<PathBuf>> {
    // The folders that exist are taken as they are written, whatever is in their names.
    let base = glob.ancestors().find(|it| it.is_dir()).unwrap_or(Path::new(""));
    let rest: PathBuf = glob.components().skip(base.components().count()).collect();
    let matcher = |parts: usize| -> Result<GlobMatcher> {
        let pattern: PathBuf = rest.components().take(parts).collect();
        let built = GlobBuilder::new(&pattern.to_string_lossy()).literal_separator(true).build();
        Ok(built.on_file("use the glob", glob)?.compile_matcher())
    };
    let is_deep = rest.to_string_lossy().contains("**");
    let depth = if is_deep { usize::MAX } else { rest.components().count() };
    let whole = matcher(depth)?;
    let start = base.join(Component::CurDir);

    let mut found = Vec::new();
    let mut entries =
        WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth).into_iter();
    while let Some(entry) = entries.next() {
        let (path, is_folder) = match &entry {
            Ok(entry) => (entry.path(), entry.file_type().is_dir()),
            Err(error) => (error.path().unwrap_or(&start), false),
        };
        let below = path.strip_prefix(&start).unwrap_or(path);
        // What cannot be entered may hold matches, and is reported when it is read.
        let may_hold =
            |_| is_deep || matcher(below.components().count()).is_ok_and(|it| it.is_match(below));
        let is_match = whole.is_match(below) || entry.as_ref().is_err_and(may_hold);
        if is_match {
            found.push(base.join(below));
        }
        if is_folder && (is_match || is_hidden(path)) {
            entries.skip_current_dir();
        }
    }
    Ok(found)
}
