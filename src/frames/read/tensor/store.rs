//! The bytes behind tensors. A file is read where it is needed, and never mapped or loaded whole.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::super::flaw::{Decoded, Flaw, flaw};

enum Store {
    File(File),
    Memory(Vec<u8>),
}

/// A stretch of a file or of memory.
#[derive(Clone)]
pub struct Span {
    store: Arc<Store>,
    start: u64,
    pub length: u64,
}

impl Span {
    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), start: 0, store: Arc::new(Store::File(file)) })
    }

    pub fn of(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len() as u64, start: 0, store: Arc::new(Store::Memory(bytes)) }
    }

    pub fn part(&self, start: u64, length: u64) -> Decoded<Self> {
        if start.checked_add(length).is_none_or(|end| end > self.length) {
            return Err(Flaw::cut_off());
        }
        Ok(Self { store: self.store.clone(), start: self.start + start, length })
    }

    pub fn after(&self, start: u64) -> Decoded<Self> {
        self.part(start, self.length.saturating_sub(start))
    }

    pub fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        if at + buffer.len() as u64 > self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match &*self.store {
            Store::File(file) => file.read_exact_at(buffer, self.start + at),
            Store::Memory(all) => (&all[(self.start + at) as usize..]).read_exact(buffer),
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(*self.store, Store::Memory(_))
    }

    pub fn bytes(&self) -> Decoded<Cow<'_, [u8]>> {
        if let Store::Memory(all) = &*self.store {
            return Ok(Cow::Borrowed(&all[self.start as usize..][..self.length as usize]));
        }
        let mut bytes = zeroed(self.length as usize)?;
        self.read_at(&mut bytes, 0)?;
        Ok(Cow::Owned(bytes))
    }

    pub fn reader(&self) -> SpanReader {
        SpanReader { span: self.clone(), at: 0 }
    }
}

/// Asks for the memory first, since `vec!` aborts where there is none.
pub fn zeroed(length: usize) -> Decoded<Vec<u8>> {
    let asked = Vec::<u8>::new().try_reserve_exact(length);
    asked.map_err(|_| flaw!("there is not enough memory for a tensor of {length} bytes"))?;
    Ok(vec![0; length])
}

pub struct SpanReader {
    span: Span,
    at: u64,
}

impl Read for SpanReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(self.span.length.saturating_sub(self.at) as usize);
        self.span.read_at(&mut buffer[..count], self.at.min(self.span.length))?;
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for SpanReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(step) => self.at.checked_add_signed(step),
            SeekFrom::End(step) => self.span.length.checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// A nameless temporary file for what has to be unpacked, so that memory does not grow with it.
#[derive(Default)]
pub struct Scratch(Option<(File, Span)>);

impl Scratch {
    pub fn keep(&mut self, mut source: impl Read) -> Decoded<Span> {
        let no_room = |cause| flaw!("it cannot be unpacked into the temporary folder: {cause}");
        let (writer, all) = match &mut self.0 {
            Some(opened) => opened,
            none => {
                let file = tempfile::tempfile().map_err(no_room)?;
                none.insert((file.try_clone()?, Span::whole(file)?))
            }
        };
        let length = io::copy(&mut source, writer).map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => no_room(cause),
            _ => cause.into(),
        })?;
        all.length += length;
        all.after(all.length - length)
    }
}
