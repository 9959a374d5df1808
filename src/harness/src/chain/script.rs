//! Turns the TorchScript stack into the lines of the Python that the model was exported from.

use super::{Chain, line_of_file};
use crate::protocol::Site;
use crate::tap::ScriptFrame;

pub(super) fn describe(stack: &[ScriptFrame]) -> Chain {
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

/// A scripted function keeps its source text in the model, so the file need not exist.
fn scripted_site(frame: &ScriptFrame) -> Option<Site> {
    let (before, _) = frame.source.split_at_checked(frame.offset)?;
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (!frame.file.is_empty()).then(|| Site {
        file: frame.file.clone(),
        line: frame.first_line + before.matches('\n').count() as u32,
        column: Some((frame.offset - line_start + 1) as u32),
        function: frame.function.clone(),
        text: frame.source[line_start..].lines().next().map(str::to_owned),
        library: is_installed(&frame.file),
    })
}

/// In place of source text, a traced op keeps the Python stack as lines of `file(line): function`.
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

fn is_runtime(file: &str) -> bool {
    let standard_library = file.contains("/lib/python3.") && !is_installed(file);
    standard_library || file.contains("-packages/torch/")
}
