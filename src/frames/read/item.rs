//! A frame on its way from a file: where it is from, and how to get its values.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::super::frame::{Form, Frame};
use super::super::hash::FrameHash;
use super::files::Source;
use super::flaw::{Decoded, flaw, guarded};
use super::image::{self, Codec};
use super::tensor::View;
use super::{LeftOut, limits};
use crate::error::{Error, OnFile, Result};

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

pub struct Item {
    pub label: Label,
    path: Arc<Path>,
    content: Content,
}

pub(super) enum Content {
    Decoded(Frame),
    /// The only picture in the file.
    Still(Codec),
    Stored(View),
}

impl Item {
    pub fn decode(self) -> Result<Frame> {
        let frame = guarded(|| match self.content {
            Content::Decoded(frame) => Ok(frame),
            Content::Still(codec) => image::still(&self.path, codec),
            Content::Stored(view) => view.load(),
        });
        frame.on_file("read", &self.path)
    }

    /// The file, if it is a PNG of this frame alone.
    pub fn as_png(&self) -> Option<&Path> {
        matches!(self.content, Content::Still(Codec::Png)).then_some(&self.path)
    }

    /// Where the file holds the values just as they are hashed, this does not load them.
    pub fn hash(self) -> Result<(Form, FrameHash)> {
        if let Content::Stored(view) = &self.content
            && let Some(hash) = view.hash_in_place().on_file("read", &self.path)?
        {
            return Ok((view.form.clone(), hash));
        }
        self.decode().map(|frame| (frame.form.clone(), frame.hash()))
    }
}

/// Takes the frames that a format finds in one file after another.
pub(super) struct Sink<'a> {
    sender: SyncSender<Result<Item>>,
    left_out: &'a mut LeftOut,
    path: Arc<Path>,
    file: Arc<str>,
    frames: usize,
}

impl<'a> Sink<'a> {
    pub fn new(sender: SyncSender<Result<Item>>, left_out: &'a mut LeftOut) -> Self {
        Self { sender, left_out, path: Path::new("").into(), file: "".into(), frames: 0 }
    }

    pub fn begin(&mut self, source: &Source) {
        (self.path, self.file) = (source.path.clone(), source.label.clone());
    }

    pub fn put(
        &mut self,
        name: Option<Arc<str>>,
        index: Option<usize>,
        content: Content,
    ) -> Decoded<()> {
        self.frames += 1;
        limits::frames(self.frames)?;
        let label = Label { file: self.file.clone(), name, index };
        let item = Item { label, path: self.path.clone(), content };
        // Nobody is left to see this flaw: it only ends the reading.
        self.sender.send(Ok(item)).map_err(|_| flaw!("no more frames are wanted"))
    }

    pub fn skip_values(&mut self, count: usize) {
        self.left_out.values += count;
    }

    pub fn skip_file(&mut self) {
        self.left_out.files.push(self.path.to_path_buf());
    }

    pub fn fail(self, error: Error) {
        let _ = self.sender.send(Err(error));
    }
}
