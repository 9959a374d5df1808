//! Finds the places in a file's code at which a generator is seeded or draws.

use std::borrow::Cow;
use std::collections::BTreeMap;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use itertools::Itertools;
use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::c_library::{self, Family};
use super::exemptions::is_a_generators;
use super::module::Functions;
use super::recurrence::MULTIPLIERS;

/// The first of Philox's two multipliers, and the two as a table has them.
const PHILOX: [u8; 4] = 0xD251_1F53_u32.to_le_bytes();
const PHILOX_TABLE: [u8; 8] = 0xCD9E_8D57_D251_1F53_u64.to_le_bytes();
/// The words that each block of ChaCha begins with.
const CHACHA: &[u8] = b"expand 32-byte k";
/// How many of the multiplications after it may use a constant that was put into a register.
const MOST_USES_OF_A_REGISTER: usize = 32;

/// A place for a breakpoint.
#[derive(Clone, Copy)]
pub struct Tap {
    pub address: u64,
    /// The byte that the breakpoint takes the place of.
    pub first_byte: u8,
    pub site: Site,
}

#[derive(Clone, Copy)]
pub enum Site {
    /// The function that the dynamic loader calls, for debuggers, when it has mapped libraries.
    Loader,
    /// A multiplication that may be by one of [`MULTIPLIERS`].
    Multiplication(Instruction),
    Constant(Constant),
    /// The C library's function that seeds a generator, one that sets its whole state, or one that draws.
    Seeder(Family),
    StateSetter(Family),
    Drawer(Family, &'static str),
    /// The function behind C++'s `std::random_device`, which may ask the processor and not the system.
    RandomDevice,
    /// The start of a function that only tells the agent that its library has run.
    Sentinel,
}

/// An instruction that takes a constant of a generator which works in blocks. Such a generator has no
/// seeding code, and only uses its key as it draws.
#[derive(Clone, Copy)]
pub struct Constant {
    pub generator: &'static str,
    /// From the instruction to the constant.
    pub distance: i64,
    /// From the start of its function to the instruction.
    pub depth: u64,
}

/// A file's code.
struct Text<'t> {
    address: u64,
    bytes: &'t [u8],
    functions: &'t Functions,
}

/// The functions that are known by their names.
pub fn by_name<'d, E: Object<'d>>(elf: &E) -> Vec<Tap> {
    let tap = |symbol: &E::Symbol<'_>| {
        let site = match symbol.name().ok()? {
            "_dl_debug_state" => Site::Loader,
            "_ZNSt13random_device9_M_getvalEv" | "_ZNSt3__113random_deviceclEv" => {
                Site::RandomDevice
            }
            name => c_library::site_named(name)?,
        };
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        let is_code = section.kind() == SectionKind::Text;
        let bytes = section.data_range(symbol.address(), 1).ok().flatten().filter(|_| is_code)?;
        Some(Tap { address: symbol.address(), first_byte: bytes[0], site })
    };
    // A program may have a `random` of its own, which takes arguments. Only a C library has this one.
    let is_c_library = elf
        .dynamic_symbols()
        .chain(elf.symbols())
        .any(|symbol| symbol.is_definition() && symbol.name() == Ok("__libc_start_main"));
    let all = elf.dynamic_symbols().chain(elf.symbols()).filter_map(|symbol| tap(&symbol));
    let known =
        all.filter(|tap| is_c_library || matches!(tap.site, Site::Loader | Site::RandomDevice));
    known.unique_by(|tap| tap.address).collect()
}

/// The instructions that are known by a generator's constant.
pub fn by_constant<'d>(elf: &impl Object<'d>, functions: &Functions, has_keys: bool) -> Vec<Tap> {
    let Some(section) = elf.section_by_name(".text") else { return Vec::new() };
    let text =
        Text { address: section.address(), bytes: section.data().unwrap_or_default(), functions };
    let mut taps = text.multiplications();
    taps.extend(text.immediates_of_philox());
    // Some linkers mark all of `.rodata` as strings.
    let constants = [SectionKind::ReadOnlyData, SectionKind::ReadOnlyString];
    for section in elf.sections().filter(|section| constants.contains(&section.kind())) {
        let data = section.data().unwrap_or_default();
        let copies =
            |constant| memmem::find_iter(data, constant).map(|at| section.address() + at as u64);
        for copy in copies(&PHILOX_TABLE[..]) {
            taps.extend(text.readers_of(copy, "Philox"));
        }
        for copy in copies(CHACHA) {
            let readers = text.readers_of(copy, "ChaCha");
            if are_all_generators(elf, &readers, has_keys, data) {
                taps.extend(readers);
            }
        }
    }
    taps.into_iter().unique_by(|tap| tap.address).collect()
}

/// Whether only Rust's `rand` reads a copy of ChaCha's constant, which a cipher has too. A stripped
/// file must name that crate in its `data`, and hold no cipher.
fn are_all_generators<'d>(
    elf: &impl Object<'d>,
    readers: &[Tap],
    has_keys: bool,
    data: &[u8],
) -> bool {
    let symbols = elf.symbol_map();
    if elf.symbol_table().is_none() {
        let names = |text: &str| memmem::find(data, text.as_bytes()).is_some();
        return !has_keys
            && !names("/cipher-0.")
            && (names("/rand_chacha-0.") || names("/rand-0."));
    }
    // One function of the crate `chacha20` sets up both its cipher and its generator.
    let has_symbol =
        |part: &str| symbols.symbols().iter().any(|symbol| symbol.name().contains(part));
    let has_only_generator = !has_keys && !has_symbol("cipher") && has_symbol("chacha20");
    readers.iter().all(|reader| {
        let name = symbols.containing(reader.address).map_or("", |symbol| symbol.name());
        let name = addr2line::demangle_auto(Cow::Borrowed(name), None);
        is_a_generators(&name) || (has_only_generator && name.contains("chacha20::"))
    })
}

impl Text<'_> {
    /// The instructions of each function that holds one of the `places` in the code, by its address.
    /// Only decoding from a function's start tells where its instructions begin.
    fn functions_at(&self, places: impl Iterator<Item = usize>) -> BTreeMap<u64, Vec<Instruction>> {
        let functions =
            places.filter_map(|place| self.functions.around(self.address + place as u64));
        let decode = |addresses: &std::ops::Range<u64>| {
            let start = usize::try_from(addresses.start.checked_sub(self.address)?).ok()?;
            let bytes =
                self.bytes.get(start..start + (addresses.end - addresses.start) as usize)?;
            let decoder = Decoder::with_ip(64, bytes, addresses.start, DecoderOptions::NONE);
            let instructions =
                decoder.into_iter().take_while(|instruction| !instruction.is_invalid());
            Some((addresses.start, instructions.collect()))
        };
        functions
            .unique_by(|(_, entry)| *entry)
            .filter_map(|(addresses, _)| decode(addresses))
            .collect()
    }

    fn bytes_of(&self, instruction: &Instruction) -> &[u8] {
        &self.bytes[(instruction.ip() - self.address) as usize..][..instruction.len()]
    }

    fn tap(&self, instruction: &Instruction, site: Site) -> Tap {
        Tap { address: instruction.ip(), first_byte: self.bytes_of(instruction)[0], site }
    }

    fn multiplications(&self) -> Vec<Tap> {
        let low_halves = MULTIPLIERS.map(|multiplier| (multiplier as u32).to_le_bytes());
        let places = low_halves.iter().flat_map(|bytes| memmem::find_iter(self.bytes, bytes));
        let mut found = Vec::new();
        for instructions in self.functions_at(places).values() {
            for (index, instruction) in instructions.iter().enumerate() {
                if !immediate_of(instruction).is_some_and(|value| MULTIPLIERS.contains(&value)) {
                    continue;
                }
                if is_multiplication(instruction) {
                    found.push(*instruction);
                } else if instruction.mnemonic() == Mnemonic::Mov
                    && instruction.op0_kind() == OpKind::Register
                {
                    let uses = instructions[index..]
                        .iter()
                        .filter(|later| multiplies_by(later, instruction));
                    found.extend(uses.take(MOST_USES_OF_A_REGISTER));
                }
            }
        }
        found
            .iter()
            .map(|instruction| self.tap(instruction, Site::Multiplication(*instruction)))
            .collect()
    }

    fn immediates_of_philox(&self) -> Vec<Tap> {
        let mut found = Vec::new();
        for (start, instructions) in self.functions_at(memmem::find_iter(self.bytes, &PHILOX)) {
            for instruction in instructions {
                let has_it = immediate_of(&instruction)
                    .is_some_and(|value| (value as u32).to_le_bytes() == PHILOX);
                if has_it
                    && let Some(distance) = memmem::rfind(self.bytes_of(&instruction), &PHILOX)
                {
                    let depth = instruction.ip() - start;
                    let constant =
                        Constant { generator: "Philox", distance: distance as i64, depth };
                    found.push(self.tap(&instruction, Site::Constant(constant)));
                }
            }
        }
        found
    }

    /// The instructions that read the data at `address`, which they name by its distance from their end.
    fn readers_of(&self, address: u64, generator: &'static str) -> Vec<Tap> {
        let from_start = address.wrapping_sub(self.address) as u32;
        let places = self.bytes.array_windows().enumerate().filter_map(|(place, &bytes)| {
            (u32::from_le_bytes(bytes) == from_start.wrapping_sub(place as u32 + 4))
                .then_some(place)
        });
        let mut found = Vec::new();
        for (start, instructions) in self.functions_at(places) {
            for instruction in instructions {
                if instruction.is_ip_rel_memory_operand()
                    && instruction.ip_rel_memory_address() == address
                {
                    let distance = address.wrapping_sub(instruction.ip()).cast_signed();
                    let constant =
                        Constant { generator, distance, depth: instruction.ip() - start };
                    found.push(self.tap(&instruction, Site::Constant(constant)));
                }
            }
        }
        found
    }
}

fn immediate_of(instruction: &Instruction) -> Option<u64> {
    instruction.try_immediate(instruction.op_count().checked_sub(1)?).ok()
}

/// Whether it is one of the multiplications that the tracer can carry out in the program's place.
fn is_multiplication(instruction: &Instruction) -> bool {
    use Code::{Imul_r32_rm32, Imul_r32_rm32_imm32, Imul_r64_rm64, Imul_r64_rm64_imm32};
    [Imul_r32_rm32, Imul_r64_rm64, Imul_r32_rm32_imm32, Imul_r64_rm64_imm32]
        .contains(&instruction.code())
}

/// Whether `instruction` multiplies by the register that `load` fills.
fn multiplies_by(instruction: &Instruction, load: &Instruction) -> bool {
    let operands = [instruction.op0_register(), instruction.op1_register()];
    let filled = load.op0_register().full_register();
    is_multiplication(instruction)
        && instruction.op_count() == 2
        && operands.iter().any(|operand| operand.full_register() == filled)
}
