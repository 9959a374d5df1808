//! Reads frames from whatever a renderer writes.
//!
//! One thread goes through the files in order and hands on an `Item` for each frame. Where a frame
//! can be decoded by itself, that is left to whoever takes the item, so it happens on every core.
//! Only a few items are in flight, however many frames there are.

#[macro_use]
mod error;
mod archives;
mod files;
mod format;
mod image;
mod limits;
mod tensor;
mod video;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::archives::hash_zip_members;
use self::error::{ReadError, ReadResult, guarded};
use self::files::SourceFile;
pub use self::files::files_behind;
use self::format::Format;
pub use self::format::{is_side_file, is_text_file};
pub use self::tensor::Axes;
pub use self::video::Viewing;
use super::{Form, Frame, FrameHash};
use crate::base::{Error, OnFile, Result};

/// The files that the user named, in the order of their frames.
pub struct Input {
    pub name: String,
    sources: Vec<SourceFile>,
    side_files: Vec<PathBuf>,
    /// Whether YUV video is read as ffmpeg converts it, which depends on its release and the CPU.
    pub as_rgb: bool,
    /// What the axes of a tensor mean, if the user has said.
    pub axes: Option<Axes>,
}

/// What an input holds beside its frames.
#[derive(Default)]
pub struct LeftOut {
    pub files: Vec<PathBuf>,
    /// Strings, numbers and objects that were saved among tensors.
    pub values: usize,
    /// How each video is to be shown.
    pub viewings: Vec<Viewing>,
}

type Items = mpsc::IntoIter<Result<Item>>;

impl Input {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| &*source.path)
    }

    /// The files that may hold more than their frames: a video's subtitles, or values among tensors.
    pub fn files_with_more(&self, left_out: &LeftOut) -> impl Iterator<Item = &Path> {
        let has_more = |source: &&SourceFile| match source.format {
            Format::Image(_) | Format::Sound(_) => false,
            Format::Video(_) => true,
            Format::Tensors(_) => left_out.values > 0,
        };
        self.sources.iter().filter(has_more).map(|source| &*source.path)
    }

    /// Whether a file of it could have a sound.
    pub fn may_have_sound(&self) -> bool {
        self.sources.iter().any(|it| matches!(it.format, Format::Video(_) | Format::Sound(_)))
    }

    /// Calls `each` with every frame and its number, in parallel, and keeps the results in order.
    pub fn map<T: Send>(
        &self,
        each: impl Fn(usize, Item) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, LeftOut)> {
        self.stream(|items| in_parallel(items, each))
    }

    /// Calls `each` with the frames that have one number in this input and in the other, in parallel.
    pub fn map_side_by_side<T: Send>(
        &self,
        other: &Self,
        each: impl Fn([Option<Item>; 2]) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, [LeftOut; 2])> {
        let both = |ours: Items, theirs: Items| {
            let items = ours.zip_longest(theirs).map(|pair| {
                let (ours, theirs) = pair.left_and_right();
                Ok([ours.transpose()?, theirs.transpose()?])
            });
            in_parallel(items, |_, pair| each(pair))
        };
        let ((results, theirs), ours) =
            self.stream(|ours| other.stream(|theirs| both(ours, theirs)))?;
        Ok((results, [ours, theirs]))
    }

    /// Calls `each` with the given pairs of a frame of this input and a frame of the other. The
    /// first numbers must rise. A frame of the other that comes early is held until it is needed.
    pub fn map_pairs<T: Send>(
        &self,
        other: &Self,
        pairs: &[(usize, usize)],
        each: impl Fn(usize, &Frame, &Frame) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let both = |ours: Items, theirs: Items| {
            let mut ours = self.picker(ours, pairs.iter().map(|pair| pair.0));
            let mut theirs = other.picker(theirs, pairs.iter().map(|pair| pair.1));
            let items = pairs.iter().map(|&(a, b)| Ok((ours(a)?, theirs(b)?)));
            in_parallel(items, |pair, (a, b)| each(pair, &a.decode()?, &b.decode()?))
        };
        Ok(self.stream(|ours| other.stream(|theirs| both(ours, theirs)))?.0.0)
    }

    /// Returns a function that takes each `wanted` item by its number, once, in any order.
    fn picker(
        &self,
        items: Items,
        wanted: impl Iterator<Item = usize>,
    ) -> impl FnMut(usize) -> Result<Item> {
        let mut wanted: HashMap<_, _> = wanted.map(|number| (number, None)).collect();
        let mut items = items.enumerate();
        move |number| loop {
            if let Some(item) = wanted.get_mut(&number).and_then(Option::take) {
                return Ok(item);
            }
            let changed = || Error::Input(format!("{} changed while it was being read", self.name));
            let (index, item) = items.next().ok_or_else(changed)?;
            let item = item?;
            wanted.entry(index).and_modify(|place| *place = Some(item));
        }
    }

    /// Reads the files on another thread, while `consume` takes their items.
    fn stream<T>(&self, consume: impl FnOnce(Items) -> Result<T>) -> Result<(T, LeftOut)> {
        let (channel, receiver) = mpsc::sync_channel(0);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| self.read(channel));
            let result = consume(receiver.into_iter())?;
            Ok((result, reader.join().unwrap_or_else(|it| std::panic::resume_unwind(it))))
        })
    }

    /// Sends the items of each file in turn, or the error that ends the reading. The sounds come
    /// last, so that a sound track moves no picture from its place.
    fn read(&self, channel: mpsc::SyncSender<Result<Item>>) -> LeftOut {
        let left_out = LeftOut { files: self.side_files.clone(), ..LeftOut::default() };
        let mut sender = ItemSender { channel, source: &self.sources[0], left_out, count: 0 };
        let (mut sounds, mut have_axes) = (Vec::new(), false);
        let read = self.sources.iter().try_for_each(|source| {
            sender.source = source;
            let read = guarded(|| match source.format {
                Format::Image(format) => image::read(format, &mut sender),
                Format::Video(container) => video::read(container, self.as_rgb, &mut sender)
                    .map(|tracks| sounds.push((source, container, tracks))),
                Format::Sound(container) => container
                    .check_is_whole(&source.path)
                    .map(|()| sounds.push((source, container, 1))),
                Format::Tensors(read_file) => {
                    tensor::read(read_file, self.axes.as_ref(), &mut sender)
                        .map(|fit| have_axes |= fit)
                }
            });
            read.on_file("read", &source.path)
        });
        let read = read.and_then(|()| {
            let has_tensors = self.sources.iter().any(|it| matches!(it.format, Format::Tensors(_)));
            if let Some(axes) = self.axes.as_ref().filter(|_| has_tensors && !have_axes) {
                return Err(Error::Input(format!(
                    "no tensor in {} has as many axes as `--layout {axes}`",
                    self.name
                )));
            }
            sounds.into_iter().try_for_each(|(source, container, tracks)| {
                sender.source = source;
                guarded(|| video::read_sound(container, tracks, &mut sender))
                    .on_file("read", &source.path)
            })
        });
        if let Err(error) = read {
            // Nobody may be left to take it.
            let _ = sender.channel.send(Err(error));
        }
        sender.left_out
    }
}

/// Maps items on every core, and keeps their order. An error stops it early, but every earlier item
/// is still done, so the error is always the first.
fn in_parallel<I: Send, T: Send>(
    items: impl Iterator<Item = Result<I>> + Send,
    each: impl Fn(usize, I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let failed = AtomicBool::new(false);
    let items = items.enumerate().take_while(|_| !failed.load(Ordering::Relaxed));
    let work = |(index, item): (usize, Result<I>)| {
        let result = item.and_then(|item| each(index, item));
        failed.fetch_or(result.is_err(), Ordering::Relaxed);
        (index, result)
    };
    let mut results: Vec<_> = items.par_bridge().map(work).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Where a frame is from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    /// Relative to the folder that was named, or as it was named itself.
    pub file: Arc<str>,
    /// Of the tensor, or of the part of a file that has several.
    pub name: Option<Arc<str>>,
    /// Its place in a video, an animation or a batch.
    pub index: Option<usize>,
}

/// One frame of an input: where it is from, and how to get its values.
pub struct Item {
    pub label: Label,
    path: Arc<Path>,
    data: FrameData,
}

/// Where a frame's values are.
enum FrameData {
    Decoded(Frame),
    /// The only picture in the file.
    Still(image::ImageFormat),
    /// A tensor, or a picture in one, that is still in the file.
    Stored(tensor::TensorView),
}

impl Item {
    pub fn decode(self) -> Result<Frame> {
        let frame = guarded(|| match self.data {
            FrameData::Decoded(frame) => Ok(frame),
            FrameData::Still(format) => image::still(&self.path, format),
            FrameData::Stored(view) => view.load(),
        });
        frame.on_file("read", &self.path)
    }

    /// The file, if it is a PNG of this frame alone.
    pub fn as_png(&self) -> Option<&Path> {
        matches!(self.data, FrameData::Still(format) if format.is_png).then_some(&self.path)
    }

    /// Hashes the frame, without loading it if the file holds the values just as they are hashed.
    pub fn hash(self) -> Result<(Form, FrameHash)> {
        if let FrameData::Stored(view) = &self.data
            && let Some(hash) = view.hash_in_place().on_file("read", &self.path)?
        {
            return Ok((view.form.clone(), hash));
        }
        self.decode().map(|frame| (frame.form.clone(), frame.hash()))
    }
}

/// Sends on the frames that the readers find.
struct ItemSender<'a> {
    channel: mpsc::SyncSender<Result<Item>>,
    /// The file that is being read.
    source: &'a SourceFile,
    left_out: LeftOut,
    /// How many frames of the whole input have been sent.
    count: usize,
}

impl ItemSender<'_> {
    fn send(
        &mut self,
        name: Option<Arc<str>>,
        index: Option<usize>,
        data: FrameData,
    ) -> ReadResult<()> {
        self.count += 1;
        limits::frames(self.count)?;
        let label = Label { file: self.source.label.clone(), name, index };
        let item = Item { label, path: self.source.path.clone(), data };
        // Nobody is left to see this error: it only ends the reading.
        self.channel.send(Ok(item)).map_err(|_| error!("no more frames are wanted"))
    }
}
