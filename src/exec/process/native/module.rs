//! An executable or a shared library, as its file describes it.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, UnwindSection};
use memchr::memmem;
use object::{Architecture, Object, ObjectSection, ObjectSegment, ReadCache};

use super::exemptions::shows_keys;
use super::scope::Treatment;
use super::sites::{self, Tap};

const WAYS_TO_ENTROPY: [&str; 5] =
    ["getrandom", "getentropy", "arc4random", "/dev/urandom", "/dev/random"];

/// Its addresses are the file's own, before a process has moved them.
pub struct Module {
    pub path: PathBuf,
    pub treatment: Treatment,
    pub taps: Vec<Tap>,
    /// Whether TLS, a cipher or a keyed hash table is linked into it.
    pub has_keys: bool,
    /// Whether it names a way to get entropy from the system.
    pub names_entropy: bool,
    /// Whether `seedprobe-tch` is linked into it.
    pub has_harness: bool,
    /// What to add to a place in the file to get the address of the code there.
    pub code_shift: u64,
    pub functions: Functions,
}

/// A module's table for unwinding the stack. Even a stripped file has it, and it says where each
/// function begins.
#[derive(Default)]
pub struct Functions {
    table: Vec<u8>,
    pub bases: BaseAddresses,
    /// In order, the addresses of each function, and the place of its entry in the table.
    entries: Vec<(Range<u64>, usize)>,
}

/// What tells one content of a file from another: its device, its inode and the time of its last change.
type Identity = (u64, u64, i64, i64);

impl Module {
    /// Reads a file, once for all trials. None unless it holds code for x86-64.
    pub fn of(path: &Path, treatment: Treatment) -> Option<Arc<Self>> {
        static KNOWN: LazyLock<Mutex<HashMap<Identity, Option<Arc<Module>>>>> =
            LazyLock::new(Mutex::default);
        let file = File::open(path).ok()?;
        let about = file.metadata().ok()?;
        let identity = (about.dev(), about.ino(), about.ctime(), about.ctime_nsec());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .entry(identity)
            .or_insert_with(|| Self::read(file, path, treatment).map(Arc::new))
            .clone()
    }

    fn read(file: File, path: &Path, treatment: Treatment) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = object::File::parse(&cache).ok()?;
        // An embedded Python has the agent, which watches its generators.
        let is_python = || {
            elf.exports().ok().into_iter().flatten().flatten().any(|export| {
                matches!(export.name(), object::NameOrOrdinal::Name(b"Py_Initialize"))
            })
        };
        if elf.architecture() != Architecture::X86_64 || is_python() {
            return None;
        }
        let text = elf.section_by_name(".text")?.address();
        let segment = elf.segments().find(|segment| {
            (segment.address()..segment.address() + segment.size()).contains(&text)
        })?;
        let functions = Functions::read(&elf).unwrap_or_default();
        let mut taps = sites::by_name(&elf);
        let is_tapped = treatment == Treatment::Tapped;
        let sections = [".dynstr", ".rodata"].into_iter().filter(|_| is_tapped);
        let texts =
            Vec::from_iter(sections.filter_map(|name| elf.section_by_name(name)?.data().ok()));
        let names =
            |part: &str| texts.iter().any(|text| memmem::find(text, part.as_bytes()).is_some());
        let has_keys = shows_keys(names);
        if is_tapped {
            taps.extend(sites::by_constant(&elf, &functions, has_keys));
        }
        Some(Self {
            path: path.to_owned(),
            treatment,
            taps,
            has_keys,
            names_entropy: WAYS_TO_ENTROPY.into_iter().any(names),
            has_harness: names("SEEDPROBE_PLAN"),
            code_shift: segment.address().wrapping_sub(segment.file_range().0),
            functions,
        })
    }
}

impl Functions {
    fn read<'d>(elf: &impl Object<'d>) -> Option<Self> {
        let section = elf.section_by_name(".eh_frame")?;
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let mut functions =
            Self { table: section.data().ok()?.to_vec(), bases, entries: Vec::new() };
        let table = functions.table();
        let mut found = Vec::new();
        let mut entries = table.entries(&functions.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            {
                found.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        found.sort_by_key(|(addresses, _)| addresses.start);
        functions.entries = found;
        Some(functions)
    }

    pub fn table(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        EhFrame::new(&self.table, LittleEndian)
    }

    pub fn starts_within(&self, addresses: Range<u64>) -> impl Iterator<Item = u64> {
        let first = self.entries.partition_point(|(own, _)| own.start < addresses.start);
        self.entries[first..]
            .iter()
            .map(|(own, _)| own.start)
            .take_while(move |&start| start < addresses.end)
    }

    /// The addresses of the function that holds `address`, and the place of its entry in the table.
    pub fn around(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        let after = self.entries.partition_point(|(addresses, _)| addresses.start <= address);
        self.entries[..after].last().filter(|(addresses, _)| addresses.contains(&address))
    }
}
