//! Turns the native stack into the lines of a Rust renderer.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use super::{Chain, line_of_file};
use crate::protocol::{Role, Site};

const HARNESS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");

/// Where the executable is mapped. Frames outside it belong to libtorch, whose symbols take
/// seconds to read and never name the renderer's line.
static EXECUTABLE: LazyLock<Range<usize>> = LazyLock::new(|| executable_range().unwrap_or(0..0));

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
pub(super) fn addresses() -> Vec<usize> {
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

pub(super) fn describe(offsets: &[usize]) -> Chain {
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

/// `randn`, from `randn<[i64; 2]>` or `tch::<impl Tensor>::randn`.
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

fn is_renderer(file: &str) -> bool {
    let standard_library = file.starts_with("/rustc/") || file.contains("/rustlib/src/");
    let harness = file.starts_with(HARNESS) || in_crate(file, "backtrace");
    file.ends_with(".rs") && !standard_library && !harness
}
