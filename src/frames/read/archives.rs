//! Archives and documents, which renderers leave beside their frames and which are not unpacked.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use itertools::Itertools;
use zip::ZipArchive;

/// The signatures of PDF, tar, gzip, bzip2, xz, Zstandard, 7z, RAR and Office's older files, each
/// after its offset.
const SIGNATURES: [(usize, &[u8]); 10] = [
    (0, b"%PDF-"),
    (257, b"ustar\0"),
    (257, b"ustar  \0"),
    (0, b"\x1f\x8b\x08"),
    (4, b"1AY&SY"),
    (0, b"\xfd7zXZ\0"),
    (0, b"\x28\xb5\x2f\xfd"),
    (0, b"7z\xbc\xaf\x27\x1c"),
    (0, b"Rar!\x1a\x07"),
    (0, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
];

/// Whether a file that begins with `start` is an archive or a document. A zip file of tensors is neither.
pub fn is_archive_or_document(path: &Path, start: &[u8]) -> bool {
    if start.starts_with(b"PK\x03\x04") {
        return !is_zip_of_tensors(path, start);
    }
    let has = |&(offset, mark): &(usize, &[u8])| {
        start.get(offset..).is_some_and(|rest| rest.starts_with(mark))
    };
    SIGNATURES.iter().any(has)
}

/// Whether `torch.save` or `numpy.savez` wrote a zip file. One that has lost its index is told by its
/// first member, so that a damaged checkpoint is still refused.
fn is_zip_of_tensors(path: &Path, start: &[u8]) -> bool {
    let is_array = |name: &str| name.ends_with(".npy");
    let Some(zip) = open_zip(path) else {
        return first_member(start)
            .is_some_and(|name| is_array(name) || name.ends_with("/data.pkl"));
    };
    let names = zip.file_names().flatten().map(String::from).collect_vec();
    let has_version = |folder: &str| {
        ["version", ".data/version"].iter().any(|name| names.contains(&format!("{folder}/{name}")))
    };
    let mut pickle_folders = names.iter().filter_map(|name| name.strip_suffix("/data.pkl"));
    pickle_folders.any(has_version) || names.iter().all(|name| is_array(name))
}

fn first_member(start: &[u8]) -> Option<&str> {
    const LENGTH_OFFSET: usize = 26;
    const NAME_OFFSET: usize = 30;
    let length = u16::from_le_bytes(*start.get(LENGTH_OFFSET..)?.first_chunk()?);
    str::from_utf8(start.get(NAME_OFFSET..)?.get(..length.into())?).ok()
}

/// A hash of the names, sizes and checksums of a zip file's members. Unlike its bytes, these do not
/// hold the time. None for any other file.
pub fn hash_zip_members(path: &Path) -> Option<blake3::Hash> {
    let mut zip = open_zip(path)?;
    let mut hasher = blake3::Hasher::new();
    let names = zip.file_names().flatten().map(String::from).sorted().collect_vec();
    for name in names {
        let member = zip.by_index_raw(zip.index_for_name(&name)?).ok()?;
        hasher.update(format!("{name:?} {} {}\n", member.size(), member.crc32()).as_bytes());
    }
    Some(hasher.finalize())
}

/// None unless the whole file is one zip. The library also finds one at the end of another file.
fn open_zip(path: &Path) -> Option<ZipArchive<BufReader<File>>> {
    let mut zip = ZipArchive::new(BufReader::new(File::open(path).ok()?)).ok()?;
    let starts_the_file = zip.by_index_raw(0).ok()?.header_start() == 0;
    starts_the_file.then_some(zip)
}
