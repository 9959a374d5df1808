//! Reads frames from whatever a renderer writes.
//!
//! One thread goes through the files in order and hands on an `Item` for each frame. Where a frame
//! can be decoded by itself, that is left to whoever takes the item, so it happens on every core.
//! Only a few items are in flight, however many frames there are.

mod files;
mod flaw;
mod format;
mod image;
mod item;
mod limits;
mod tensor;
mod video;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use rayon::prelude::*;

use self::files::Source;
pub use self::files::files_behind;
use self::flaw::{Decoded, guarded};
use self::format::Format;
pub use self::format::is_text_file;
use self::item::Sink;
pub use self::item::{Item, Label};
use self::video::Colour;
use super::frame::Frame;
use crate::error::{Error, OnFile, Result};

/// The files that the user named, in the order of their frames.
pub struct Input {
    name: String,
    sources: Vec<Source>,
    side_files: Vec<PathBuf>,
    colour: Colour,
}

/// What an input holds beside its frames.
#[derive(Default)]
pub struct LeftOut {
    pub files: Vec<PathBuf>,
    /// Strings, numbers and objects that were saved among tensors.
    pub values: usize,
}

type Items = mpsc::IntoIter<Result<Item>>;

impl Input {
    /// Each path is a file, a folder or a glob.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
        let files::Found { name, sources, side_files } = files::find(&paths)?;
        Ok(Self { name, sources, side_files, colour: Colour::Own })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| &*source.path)
    }

    /// The files that may hold more than their frames: a video's sound, or values among tensors.
    pub fn files_with_more(&self, left_out: &LeftOut) -> impl Iterator<Item = &Path> {
        let has_more = |source: &&Source| match source.format {
            Format::Image(_) => false,
            Format::Video(_) => true,
            Format::Tensors(_) => left_out.values > 0,
        };
        self.sources.iter().filter(has_more).map(|source| &*source.path)
    }

    /// From now on, YUV video is read as the RGB that ffmpeg makes of it.
    pub fn convert_to_rgb(&mut self) {
        self.colour = Colour::Rgb;
    }

    /// Calls `each` with every frame and its number, in parallel, and keeps the results in order.
    pub fn map<T: Send>(
        &self,
        each: impl Fn(usize, Item) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, LeftOut)> {
        self.stream(|items| in_parallel(items, each))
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
            let mut ours = Picker::new(self, ours, pairs.iter().map(|pair| pair.0));
            let mut theirs = Picker::new(other, theirs, pairs.iter().map(|pair| pair.1));
            let items = pairs.iter().map(|&(a, b)| Ok((ours.take(a)?, theirs.take(b)?)));
            in_parallel(items, |pair, (a, b)| each(pair, &a.decode()?, &b.decode()?))
        };
        Ok(self.stream(|ours| other.stream(|theirs| both(ours, theirs)))?.0.0)
    }

    fn stream<T>(&self, consume: impl FnOnce(Items) -> Result<T>) -> Result<(T, LeftOut)> {
        let (sender, receiver) = mpsc::sync_channel(0);
        let mut left_out = LeftOut { files: self.side_files.clone(), values: 0 };
        let result = std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut sink = Sink::new(sender, &mut left_out);
                for source in &self.sources {
                    sink.begin(source);
                    let read = guarded(|| self.read(source, &mut sink));
                    if let Err(error) = read.on_file("read", &source.path) {
                        return sink.fail(error);
                    }
                }
            });
            consume(receiver.into_iter())
        });
        Ok((result?, left_out))
    }

    fn read(&self, source: &Source, sink: &mut Sink) -> Decoded<()> {
        match source.format {
            Format::Image(codec) => image::read(&source.path, codec, sink),
            Format::Video(container) => video::read(&source.path, container, self.colour, sink),
            Format::Tensors(packing) => tensor::read(&source.path, packing, sink),
        }
    }
}

/// Stops early at an error. Every earlier item is still done, so the error is always the first.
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

/// Takes chosen items from a stream, in any order.
struct Picker<'a> {
    input: &'a Input,
    items: std::iter::Enumerate<Items>,
    /// Each number that is still to be taken, and its item once that has arrived.
    wanted: HashMap<usize, Option<Item>>,
}

impl<'a> Picker<'a> {
    fn new(input: &'a Input, items: Items, wanted: impl Iterator<Item = usize>) -> Self {
        Self { input, items: items.enumerate(), wanted: wanted.map(|it| (it, None)).collect() }
    }

    fn take(&mut self, number: usize) -> Result<Item> {
        if let Some(Some(early)) = self.wanted.remove(&number) {
            return Ok(early);
        }
        for (index, item) in &mut self.items {
            let item = item?;
            if index == number {
                return Ok(item);
            }
            if let Some(place) = self.wanted.get_mut(&index) {
                *place = Some(item);
            }
        }
        Err(Error::Input(format!("{} changed while it was being read", self.input.name)))
    }
}
