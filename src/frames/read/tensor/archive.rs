//! The members of a zip file.

use std::io::{BufReader, Read};

use zip::{CompressionMethod, ZipArchive};

use super::super::flaw::{Decoded, Flaw, flaw};
use super::super::limits;
use super::store::{Scratch, Span, SpanReader};

pub struct Archive {
    file: Span,
    zip: ZipArchive<BufReader<SpanReader>>,
    pub names: Vec<String>,
    pub scratch: Scratch,
}

impl Archive {
    pub fn open(file: Span) -> Decoded<Self> {
        let mut zip = ZipArchive::new(BufReader::new(file.reader()))?;
        // Of several archives in a row, the library reads whichever it finds whole first.
        let index = file.after(zip.central_directory_start())?;
        let index = index.part(0, index.length.min(64 << 20))?;
        let is_joint =
            |bytes: &[u8]| bytes.starts_with(b"PK\x05\x06") && bytes.ends_with(b"PK\x03\x04");
        let starts =
            (0..zip.len()).map(|at| zip.by_index_raw(at).map(|member| member.header_start()));
        let is_first = starts.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or(0) == 0;
        if !is_first || index.bytes()?.windows(26).any(is_joint) {
            return Err(Flaw::joined());
        }
        let names =
            zip.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>()?;
        Ok(Self { file, zip, names, scratch: Scratch::default() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    pub fn member(&mut self, name: &str) -> Decoded<Span> {
        let member = self.zip.by_name(name).map_err(|cause| flaw!("its part {name}: {cause}"))?;
        let size = member.size();
        if let (CompressionMethod::Stored, Some(start)) =
            (member.compression(), member.data_start())
        {
            return self.file.part(start, size);
        }
        limits::tensor(&[size as usize], 1)?;
        // One byte more lets it reach its end, where its checksum is tested.
        self.scratch.keep(member.take(size + 1))
    }
}
