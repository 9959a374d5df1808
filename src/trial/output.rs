//! The frames that a trial left: their fingerprints, their pictures, and how far they are from
//! another trial's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::ownership::was_made_in;
use crate::base::{OnFile, Result, SCHEMA, Seed, atomic, read_json, relative_to};
use crate::frames::{
    Distance, Extent, Fingerprint, Frame, FrameHash, FrameKind, FrameSet, Input, Label, Sound,
    differ_only_in_the_seed, draw, hash_zip_members, is_text_file,
};

const INDEX_FILE: &str = "output.json";

/// A trial's frames on disk.
pub struct Output {
    input: Input,
    /// The numbers, within `input`, of the frames that are judged.
    judged: Vec<usize>,
    extent: Extent,
    /// For each frame of the first trial, its place among the judged. None if they are in one order.
    pub places: Option<Vec<usize>>,
    pub undecoded: Vec<Undecoded>,
}

/// A part of the output that is not judged as frames, and so is only hashed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undecoded {
    pub name: String,
    pub hash: FrameHash,
    /// Not text, and not a container of frames, either of which may well have the time in it.
    pub is_opaque: bool,
}

pub fn hash_file(path: &Path) -> std::io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
}

/// What it takes to open an output again.
#[derive(Deserialize, Serialize)]
struct Index {
    schema: u32,
    /// From the trial's folder. They are an earlier trial's if that has the same frames.
    files: Vec<Name>,
    judged: Vec<usize>,
    /// None if no value is finite.
    extent: Option<Extent>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum Name {
    Text(String),
    NotUtf8(OsString),
}

impl Output {
    /// Fingerprints each frame. A seed or a list of time steps that is saved beside pictures must
    /// not vouch for them, so only `every_tensor` keeps it. `name_of` gives a file's shown name.
    pub fn read(
        input: Input,
        every_tensor: bool,
        name_of: impl Fn(&Path) -> String,
    ) -> Result<(Self, Vec<(Fingerprint, Label)>)> {
        let (mut frames, left_out) = input.map(|number, item| {
            let (label, frame) = (item.label.clone(), item.decode()?);
            Ok((number, (Fingerprint::of(&frame), label), Extent::in_frame(&frame), frame.form))
        })?;
        let whole = left_out.files.iter().map(|it| (&**it, name_of(it), !is_text_file(it)));
        let rests = input.files_with_more(&left_out);
        let rests = rests.map(|it| (it, format!("the rest of {}", name_of(it)), false));
        let mut undecoded = Vec::new();
        for (path, name, is_opaque) in whole.chain(rests).filter(|it| it.0.is_file()) {
            let of_members = is_opaque.then(|| hash_zip_members(path)).flatten();
            let hash = of_members.map_or_else(|| hash_file(path), Ok);
            let hash = FrameHash(hash.on_file("read", path)?);
            undecoded.push(Undecoded { name, hash, is_opaque });
        }
        if !every_tensor && frames.iter().any(|(.., form)| form.kind != FrameKind::Tensor) {
            for (_, (frame, label), _, form) in frames.extract_if(.., |it| it.3.shape.len() < 2) {
                let tensor = label.name.map(|it| format!("tensor {it} in ")).unwrap_or_default();
                let name = tensor + &name_of(Path::new(&*label.file));
                let is_opaque = form.shape.iter().any(|&size| size > 1);
                undecoded.push(Undecoded { name, hash: frame.content, is_opaque });
            }
        }
        frames.retain(|(.., form)| !form.is_empty());
        let extent = frames.iter().map(|frame| frame.2).fold(Extent::default(), Extent::join);
        let (judged, found) = frames.into_iter().map(|frame| (frame.0, frame.1)).unzip();
        Ok((Self { input, judged, extent, places: None, undecoded }, found))
    }

    /// Deletes the files that a render wrote in `folder`, its trial's own.
    pub fn discard(self, folder: &Path) {
        for file in self.input.files().filter(|file| was_made_in(file, folder)) {
            let _ = fs::remove_file(file);
        }
    }

    /// Whether the trial in `folder` has an output to open.
    pub fn is_saved(folder: &Path) -> bool {
        folder.join(INDEX_FILE).exists()
    }

    /// Deletes the saved output of the trial in `folder`, if it has one.
    pub fn free(folder: &Path) {
        if let Ok(output) = Self::open(folder) {
            let _ = fs::remove_file(folder.join(INDEX_FILE));
            output.discard(folder);
        }
    }

    /// Has the trial in `folder` refer to the files of the one in `twin`, which has the same frames, and
    /// deletes its own.
    pub fn replace_with(folder: &Path, twin: &Path) -> Result<()> {
        let (own, theirs) = (Self::open(folder)?, Self::open(twin)?);
        let from_here = Path::new("..").join(twin.file_name().unwrap_or_default());
        theirs.write_index(folder, |file| from_here.join(relative_to(twin, file)))?;
        own.discard(folder);
        Ok(())
    }

    /// Makes each file of the trial in `folder` a hard link to any in `other` that has the same bytes.
    pub fn link_equal_files(folder: &Path, other: &Path) -> Result<()> {
        let (own, theirs) = (Self::open(folder)?, Self::open(other)?);
        let size = |file: &Path| file.metadata().map(|found| found.len()).ok();
        let sizes: HashSet<_> = own.input.files().map(size).collect();
        let candidates = theirs
            .input
            .files()
            .filter(|file| was_made_in(file, other) && sizes.contains(&size(file)));
        let by_hash: HashMap<_, _> =
            candidates.filter_map(|file| Some((hash_file(file).ok()?, file))).collect();
        for file in
            own.input.files().filter(|file| was_made_in(file, folder) && !by_hash.is_empty())
        {
            let twin = hash_file(file).ok().and_then(|hash| by_hash.get(&hash));
            // Where there are no hard links, both stay.
            let link = folder.join("link");
            if twin.is_some_and(|twin| fs::hard_link(twin, &link).is_ok()) {
                let _ = fs::rename(&link, file);
                let _ = fs::remove_file(&link);
            }
        }
        Ok(())
    }

    pub fn may_have_sound(&self) -> bool {
        self.input.may_have_sound()
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.input.files().flat_map(Path::metadata).map(|file| file.len()).sum()
    }

    pub fn len(&self) -> usize {
        self.places.as_ref().map_or(self.judged.len(), Vec::len)
    }

    /// The file that each frame is in, in the order of the files.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let (files, _) = self.input.map(|_, item| Ok(PathBuf::from(&*item.label.file)))?;
        Ok(self.judged.iter().filter_map(|&number| files.get(number).cloned()).collect())
    }

    /// The range of values that a trial's pictures were drawn for.
    pub fn extent(folder: &Path) -> Result<Extent> {
        Ok(read_json::<Index>(&folder.join(INDEX_FILE))?.extent.unwrap_or_default())
    }

    /// Writes the index by which it is opened again.
    pub fn save(&self, folder: &Path) -> Result<()> {
        self.write_index(folder, |file| relative_to(folder, file).to_owned())
    }

    fn write_index(&self, folder: &Path, from_folder: impl Fn(&Path) -> PathBuf) -> Result<()> {
        let name = |file| {
            from_folder(file).into_os_string().into_string().map_or_else(Name::NotUtf8, Name::Text)
        };
        let index = Index {
            schema: SCHEMA,
            files: self.input.files().map(name).collect(),
            judged: self.judged.clone(),
            extent: Some(self.extent).filter(|it| it.low.is_finite()),
        };
        let path = folder.join(INDEX_FILE);
        atomic::replace(&path, &serde_json::to_vec_pretty(&index).on_file("write", &path)?)
    }

    /// Puts its files in one folder for a scoring command, and if wanted its frames as pictures.
    pub fn lay_out(&self, folder: &Path, with_pictures: bool) -> Result<()> {
        std::fs::create_dir_all(folder).on_file("create", folder)?;
        for file in self.input.files() {
            let link = folder.join(file.file_name().unwrap_or_default());
            std::os::unix::fs::symlink(file, &link).on_file("create", &link)?;
        }
        if with_pictures { self.save_pictures(folder) } else { Ok(()) }
    }

    pub fn draw(&self, frame: &Frame) -> image::RgbImage {
        draw(frame, self.extent)
    }

    fn save_pictures(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).on_file("create", folder)?;
        let saved = self.input.map(|number, item| {
            let Ok(place) = self.judged.binary_search(&number) else { return Ok(()) };
            let path = folder.join(format!("{place:04}.png"));
            if let Some(png) = item.as_png() {
                return std::fs::copy(png, &path).map(drop).on_file("write", &path);
            }
            match item.decode()? {
                frame if frame.form.kind == FrameKind::Tensor => Ok(()),
                frame => {
                    let (excerpt, wav) =
                        (Sound::of(&frame).map(|it| it.excerpt(0.0)), path.with_extension("wav"));
                    excerpt
                        .iter()
                        .try_for_each(|it| std::fs::write(&wav, it))
                        .on_file("write", &wav)?;
                    self.draw(&frame).save(&path).on_file("write", &path)
                }
            }
        });
        saved.map(drop)
    }

    /// Opens an output that was saved, wherever the trial's folder lies now.
    pub fn open(folder: &Path) -> Result<Self> {
        let Index { files, judged, extent, .. } = read_json(&folder.join(INDEX_FILE))?;
        let path = |name| match name {
            Name::Text(name) => folder.join(name),
            Name::NotUtf8(name) => folder.join(name),
        };
        let files: Vec<_> = files.into_iter().map(path).collect();
        if files.is_empty() || !judged.is_sorted() {
            return Err("it is damaged").on_file("read", &folder.join(INDEX_FILE));
        }
        let (input, extent) = (Input::open(&files)?, extent.unwrap_or_default());
        Ok(Self { input, judged, extent, places: None, undecoded: Vec::new() })
    }

    /// Calls `each`, in parallel, with those of `frames` that it has.
    pub fn map<T: Send>(
        &self,
        frames: &FrameSet,
        each: impl Fn(usize, &Frame) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (results, _) = self.input.map(|number, item| {
            let place = self.judged.binary_search(&number).ok().filter(|&it| frames.contains(it));
            place.map(|place| each(place, &item.decode()?)).transpose()
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Calls `each`, in parallel, with those of `frames` that both outputs have.
    pub fn map_pairs<T: Send>(
        &self,
        other: &Self,
        frames: &FrameSet,
        each: impl Fn(usize, &Frame, &Frame) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let shared = frames.iter().filter(|&it| it < self.len().min(other.len()));
        let shared = shared.sorted_by_key(|&frame| self.number_of(frame)).collect_vec();
        let pairs =
            shared.iter().map(|&it| (self.number_of(it), other.number_of(it))).collect_vec();
        let results =
            self.input.map_pairs(&other.input, &pairs, |pair, a, b| each(shared[pair], a, b))?;
        Ok(BTreeMap::from_iter(shared.iter().zip(results)).into_values().collect())
    }

    /// The number within `input` of a judged frame.
    fn number_of(&self, frame: usize) -> usize {
        self.judged[self.places.as_ref().map_or(frame, |places| places[frame])]
    }

    /// One distance for each frame that either has. `seeds` are those of the two renders.
    pub fn distances(&self, other: &Self, seeds: [Seed; 2]) -> Result<Vec<Distance>> {
        let measure = |_, ours: &Frame, theirs: &Frame| {
            let distance = Distance::between(ours, theirs);
            let is_echo = differ_only_in_the_seed([ours, theirs], seeds);
            Ok(if is_echo { Distance { spread: 0.0, ..distance } } else { distance })
        };
        let mut distances = self.map_pairs(other, &FrameSet::all(self.len()), measure)?;
        distances.resize(self.judged.len().max(other.judged.len()), Distance::UNRELATED);
        Ok(distances)
    }
}
