//! The bytes behind tensors. A file is read where it is needed, and never mapped or loaded whole.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use itertools::Itertools;
use zip::{CompressionMethod, ZipArchive};

use super::{ReadError, ReadResult, limits};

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

    pub fn part(&self, start: u64, length: u64) -> ReadResult<Self> {
        let fits = start.checked_add(length).is_some_and(|end| end <= self.length);
        ensure!(fits, ReadError::cut_off());
        Ok(Self { store: self.store.clone(), start: self.start + start, length })
    }

    pub fn after(&self, start: u64) -> ReadResult<Self> {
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

    pub fn bytes(&self) -> ReadResult<Cow<'_, [u8]>> {
        if let Store::Memory(all) = &*self.store {
            return Ok(Cow::Borrowed(&all[self.start as usize..][..self.length as usize]));
        }
        let mut bytes = zeroed(self.length as usize)?;
        self.read_at(&mut bytes, 0)?;
        Ok(Cow::Owned(bytes))
    }
}

/// Reading takes bytes off the front, as it does from a slice.
impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.min(buffer.len() as u64);
        self.read_at(&mut buffer[..count as usize], 0)?;
        (self.start, self.length) = (self.start + count, self.length - count);
        Ok(count as usize)
    }
}

/// A buffer of zeros. It asks for the memory first, since `vec!` aborts where there is none.
pub fn zeroed(length: usize) -> ReadResult<Vec<u8>> {
    let asked = Vec::<u8>::new().try_reserve_exact(length);
    asked.map_err(|_| error!("there is not enough memory for a tensor of {length} bytes"))?;
    Ok(vec![0; length])
}

/// A nameless temporary file for what has to be unpacked, so that memory does not grow with it.
#[derive(Default)]
pub struct ScratchFile(Option<(File, Span)>);

impl ScratchFile {
    /// Appends all of `source`, and returns where it lies.
    pub fn keep(&mut self, mut source: impl Read) -> ReadResult<Span> {
        let cannot_unpack =
            |cause| error!("it cannot be unpacked into the temporary folder: {cause}");
        let (writer, all) = match &mut self.0 {
            Some(opened) => opened,
            none => {
                let file = tempfile::tempfile().map_err(cannot_unpack)?;
                none.insert((file.try_clone()?, Span::whole(file)?))
            }
        };
        let length = io::copy(&mut source, writer).map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => cannot_unpack(cause),
            _ => cause.into(),
        })?;
        all.length += length;
        all.after(all.length - length)
    }
}

/// The members of a zip file.
pub struct Archive {
    file: Span,
    zip: ZipArchive<BufReader<File>>,
    pub names: Vec<String>,
    pub scratch: ScratchFile,
}

impl Archive {
    pub fn open(file: File) -> ReadResult<Self> {
        let mut zip = ZipArchive::new(BufReader::new(file.try_clone()?))?;
        let file = Span::whole(file)?;
        // Of several archives in a row, the library reads whichever it finds whole first.
        let index = file.after(zip.central_directory_start())?;
        let index = index.part(0, index.length.min(64 << 20))?;
        let is_joint =
            |bytes: &[u8]| bytes.starts_with(b"PK\x05\x06") && bytes.ends_with(b"PK\x03\x04");
        let starts = (0..zip.len()).map(|at| zip.by_index_raw(at).map(|it| it.header_start()));
        let is_first = starts.process_results(|all| all.min().unwrap_or(0) == 0)?;
        ensure!(is_first && !Span::bytes(&index)?.windows(26).any(is_joint), ReadError::joined());
        let names = zip.file_names().map_ok(String::from).try_collect()?;
        Ok(Self { file, zip, names, scratch: ScratchFile::default() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    /// A member's bytes: where they lie in the file, or unpacked if they are compressed.
    pub fn member(&mut self, name: &str) -> ReadResult<Span> {
        let member = self.zip.by_name(name).map_err(|cause| error!("its part {name}: {cause}"))?;
        let size = member.size();
        let is_stored = member.compression() == CompressionMethod::Stored;
        if let Some(start) = member.data_start().filter(|_| is_stored) {
            return self.file.part(start, size);
        }
        limits::tensor(&[size as usize], 1)?;
        // One byte more lets it reach its end, where its checksum is tested.
        self.scratch.keep(member.take(size + 1))
    }
}
