//! Call chains: the lines of the renderer that led to a draw or a seeding.

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use crate::protocol::{Chain, Event, Events, Id, Role, Site, digest};
use crate::tap::{self, ScriptFrame};

/// The folder of this crate's source.
const HARNESS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");

/// Where the executable is mapped. Frames outside it belong to libtorch, whose symbols take
/// seconds to read and never name the renderer's line.
static EXECUTABLE: LazyLock<Range<usize>> = LazyLock::new(|| executable_range().unwrap_or(0..0));

/// The language that the renderer is written in. A Rust renderer may call TorchScript as well.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    TorchScript,
    Rust,
}

/// Names each chain, and reports it the first time that it is seen.
pub struct Chains {
    language: Language,
    known: HashMap<(Vec<usize>, Vec<usize>), Id>,
    weights: HashSet<Id>,
}

impl Chains {
    pub fn new(language: Language) -> Self {
        Self { language, known: HashMap::new(), weights: HashSet::new() }
    }

    pub fn makes_weights(&self, id: Id) -> bool {
        self.weights.contains(&id)
    }

    /// The id of the chain that this thread is in. It is the same in every trial.
    pub fn current(&mut self, events: &Events) -> Id {
        let addresses = match self.language {
            Language::Rust => return_addresses(),
            Language::TorchScript => Vec::new(),
        };
        let entry = self.known.entry((tap::script_stack_key(), addresses));
        *entry.or_insert_with_key(|(_, addresses)| {
            let mut chain = script_chain(&tap::script_stack());
            let outer = native_chain(addresses);
            // Without debug information, only the addresses tell two Rust call sites apart.
            let unplaced = if outer.sites.is_empty() { &addresses[..] } else { &[] };
            chain.sites.extend(outer.sites);
            let (api, role) = (chain.api.or(outer.api), outer.role);
            let places: Vec<_> =
                chain.sites.iter().map(|site| (&site.file, site.line, site.column)).collect();
            let id = digest(&[format!("{places:?} {api:?} {role:?} {unplaced:?}").as_bytes()]);
            let sites = chain.sites;
            events.emit(Event::Chain(Chain { id, api, role, sites, ..Chain::default() }));
            self.weights.extend((role == Role::Weights).then_some(id));
            id
        })
    }
}

fn line_of_file(file: &str, line: u32) -> Option<String> {
    let source = std::fs::read_to_string(file).ok()?;
    source.lines().nth((line as usize).checked_sub(1)?).map(str::to_owned)
}

fn executable_range() -> Option<Range<usize>> {
    let path = std::env::current_exe().ok()?;
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let (path, maps) = (path.to_string_lossy(), String::from_utf8_lossy(&maps));
    let segments = maps.lines().filter(|line| line.ends_with(&*path)).filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    });
    segments.reduce(|all, next| all.start..next.end)
}

/// This thread's return addresses, innermost first, as offsets that are the same in every run.
fn return_addresses() -> Vec<usize> {
    let mut offsets = Vec::new();
    backtrace::trace(|frame| {
        let address = frame.ip() as usize;
        if EXECUTABLE.contains(&address) {
            offsets.push(address - EXECUTABLE.start);
        }
        true
    });
    offsets
}

/// The lines of a Rust renderer on the native stack.
fn native_chain(offsets: &[usize]) -> Chain {
    let mut chain = Chain::default();
    // Beyond the harness's own call of the renderer lies only `main`.
    let mut in_renderer = true;
    for offset in offsets {
        backtrace::resolve((EXECUTABLE.start + offset) as *mut c_void, |symbol| {
            let function = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
            let file = symbol.filename().map(|path| path.to_string_lossy()).unwrap_or_default();
            in_renderer &= !(file.starts_with(HARNESS) && file.ends_with("/renderer.rs"));
            if function.trim_start_matches('<').starts_with("tch::") || in_crate(&file, "tch") {
                if function.contains("tch::nn::init::") || file.ends_with("/nn/init.rs") {
                    chain.role = Role::Weights;
                }
                if chain.sites.is_empty() {
                    chain.api = Some(bare_name(&function).to_owned());
                }
            } else if let Some(line) = symbol.lineno().filter(|_| in_renderer && is_renderer(&file))
            {
                chain.sites.push(Site {
                    line,
                    column: symbol.colno(),
                    function: bare_name(&function).to_owned(),
                    text: line_of_file(&file, line),
                    library: file.contains("/registry/src/") || file.contains("/git/checkouts/"),
                    file: file.into_owned(),
                });
            }
        });
    }
    chain
}

/// A function's name without its path or generics: `randn`, from `tch::<impl Tensor>::randn`.
fn bare_name(function: &str) -> &str {
    let path = if function.ends_with('>') { function.split('<').next() } else { Some(function) };
    path.and_then(|path| path.rsplit("::").find(|part| !part.is_empty())).unwrap_or(function)
}

/// Whether `file` lies in the folder that cargo unpacks some release of the crate `name` into.
fn in_crate(file: &str, name: &str) -> bool {
    file.split('/').any(|folder| {
        let version = folder.strip_prefix(name).and_then(|rest| rest.strip_prefix('-'));
        version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    })
}

/// Whether a file is Rust of the renderer or of a crate that it uses.
fn is_renderer(file: &str) -> bool {
    let standard_library = file.starts_with("/rustc/") || file.contains("/rustlib/src/");
    let harness = file.starts_with(HARNESS) || in_crate(file, "backtrace");
    file.ends_with(".rs") && !standard_library && !harness
}

/// The lines, on the TorchScript stack, of the Python that the model was exported from.
fn script_chain(stack: &[ScriptFrame]) -> Chain {
    let mut sites = Vec::new();
    for frame in stack {
        let traced = traced_sites(frame);
        if traced.is_empty() {
            sites.extend(scripted_site(frame));
        } else if sites.is_empty() {
            // The innermost traced op holds the whole Python stack; outer ones repeat part of it.
            sites = traced;
        }
    }
    sites.retain(|site| !is_runtime(&site.file));
    let api = stack.first().and_then(|frame| {
        let callee = frame.callee.split('(').next()?;
        callee.rsplit('.').next().filter(|name| !name.is_empty()).map(str::to_owned)
    });
    Chain { sites, api, ..Chain::default() }
}

/// The line of a scripted function. The model keeps its source text, so the file need not exist.
fn scripted_site(frame: &ScriptFrame) -> Option<Site> {
    let (before, _) = frame.source.split_at_checked(frame.offset as usize)?;
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (!frame.file.is_empty()).then(|| Site {
        file: frame.file.clone(),
        line: frame.first_line as u32 + before.matches('\n').count() as u32,
        column: Some((before.len() - line_start + 1) as u32),
        function: frame.function.clone(),
        text: frame.source[line_start..].lines().next().map(str::to_owned),
        library: is_installed(&frame.file),
    })
}

/// The lines of a traced op, whose source text is the Python stack as `file(line): function`.
fn traced_sites(frame: &ScriptFrame) -> Vec<Site> {
    let site = |entry: &str| {
        let (place, function) = entry.rsplit_once("): ")?;
        let (file, line) = place.rsplit_once('(')?;
        let line = line.parse().ok()?;
        Some(Site {
            file: file.to_owned(),
            line,
            column: None,
            function: function.to_owned(),
            text: line_of_file(file, line),
            library: is_installed(file),
        })
    };
    frame.source.lines().map(site).collect::<Option<_>>().unwrap_or_default()
}

fn is_installed(file: &str) -> bool {
    file.contains("/site-packages/") || file.contains("/dist-packages/")
}

/// Whether a file is of torch or of Python's standard library.
fn is_runtime(file: &str) -> bool {
    let standard_library = file.contains("/lib/python3.") && !is_installed(file);
    standard_library || file.contains("-packages/torch/")
}
