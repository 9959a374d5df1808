//! Takes the snapshot that a baseline holds, and keeps it as the TOML that
//! `docs/contributing/formats.md` describes.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::inputs::{command_options, hide_stored_options};
use crate::base::{OnFile, Result, atomic, base_name, decode_whole, one_line, secrets};
use crate::exec::{ask_driver, cpu_name};
use crate::facts::Render;
use crate::judge::{BASELINE_VERSION, Named, Snapshot, Verdict};
use crate::target::Target;
use crate::trace::Trace;

const HEADING: &str = "# A seedprobe baseline. `seedprobe verify --update` renews it.\n";
const NO_BASELINE: &str = "it is not a file that `seedprobe record` wrote";
const MERGE_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// The largest baseline that is read. A million frames under each of two seeds take 144 MB.
const MOST_BYTES: u64 = 256 << 20;

pub fn read_snapshot(path: &Path) -> Result<Snapshot> {
    let read = || {
        let found = path.metadata().map_err(|cause| cause.to_string())?;
        if !found.is_file() || found.len() > MOST_BYTES {
            return Err(NO_BASELINE.to_owned());
        }
        let bytes = fs::read(path).map_err(|cause| cause.to_string())?;
        parse(&decode_whole(&bytes)?)
    };
    read().on_file("use the baseline", path)
}

/// Writes a baseline, unless the file says the same already.
pub fn write_snapshot(snapshot: &Snapshot, path: &Path) -> Result<()> {
    if read_snapshot(path).is_ok_and(|old| old == *snapshot) {
        return Ok(());
    }
    let text = toml::to_string_pretty(snapshot).on_file("write", path)?;
    atomic::replace(path, (HEADING.to_owned() + &text).as_bytes())
}

fn parse(text: &str) -> Result<Snapshot, String> {
    #[derive(Deserialize)]
    struct Outline {
        version: Option<i64>,
        verdict: Option<toml::Value>,
    }
    let text = text.trim_start_matches('\u{feff}');
    let is_marker = |line: &str| MERGE_MARKERS.iter().any(|marker| line.starts_with(marker));
    if let Some(place) = text.lines().position(is_marker) {
        return Err(format!(
            "it has merge conflict markers, from line {}; take either side whole, and then run \
             `seedprobe verify --update`",
            place + 1
        ));
    }
    // Another file's text may be long or secret, so an error gives only the line.
    let damaged = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!("{NO_BASELINE}, or it is damaged: at line {line}, {}", error.message())
    };
    match toml::from_str(text).map_err(damaged)? {
        Outline { version: Some(BASELINE_VERSION), verdict: Some(_) } => {}
        Outline { version: Some(newer), .. } if newer > BASELINE_VERSION => {
            return Err(format!(
                "version {newer} needs a newer seedprobe; this one reads {BASELINE_VERSION}"
            ));
        }
        _ => return Err(NO_BASELINE.to_owned()),
    }
    let snapshot: Snapshot = toml::from_str(text).map_err(damaged)?;
    let rendered = snapshot.renders.iter().map(|render| &render.seed);
    if snapshot.seeds.is_empty() || !rendered.eq(&snapshot.seeds) {
        return Err("it is damaged or cut off: it lacks a render for each of its seeds".to_owned());
    }
    Ok(snapshot)
}

/// What a baseline would hold of this check. `trace` is of the first render.
pub fn take_snapshot(
    target: &Target,
    verdict: Verdict,
    trace: &Trace,
    renders: Vec<Render>,
) -> Snapshot {
    let (environment, packages) = settings_and_packages(target, trace);
    without_secrets(Snapshot {
        version: BASELINE_VERSION,
        target: one_line(&target.short_name()),
        verdict,
        seeds: renders.iter().map(|render| render.seed).collect(),
        arguments: arguments(target),
        command: command_options(target),
        files: None,
        environment,
        packages,
        renders,
    })
}

/// A baseline that was read, as it would be written for `target` today. One may hold a secret.
pub fn as_written_today(mut baseline: Snapshot, target: &Target) -> Snapshot {
    baseline.command.iter_mut().for_each(|command| hide_stored_options(command, target));
    for draws in baseline.renders.iter_mut().flat_map(|render| &mut render.draws) {
        draws.at = draws.at.drain(..).map(secrets::star_out_source).collect();
    }
    without_secrets(baseline)
}

/// Lines of source are clean already, and a command's words have been digested.
fn without_secrets(mut snapshot: Snapshot) -> Snapshot {
    for text in snapshot.arguments.values_mut().chain([&mut snapshot.target]) {
        *text = secrets::hide(text).into_owned();
    }
    snapshot
}

/// The settings, and the packages. Of a target that cannot be watched, only the CPU is known.
pub fn settings_and_packages(target: &Target, trace: &Trace) -> (Named, Named) {
    // A launcher's renders may be on any machine but this.
    let here = |value: String| if target.launcher.is_some() { "unknown".to_owned() } else { value };
    let mut found = vec![("cpu", here(cpu_name()))];
    let Some(mut reported) = trace.environment.clone() else {
        return (tidy(found), Named::new());
    };
    if reported.device.starts_with("cuda") {
        found.push(("gpu", here(ask_driver("name"))));
        found.push(("driver", here(ask_driver("driver_version"))));
    } else {
        found.push(("driver", "not used".to_owned()));
    }
    found.push(("device", reported.device));
    if let Some(torch) = reported.torch {
        found.extend([("torch", torch), ("threads", reported.threads.to_string())]);
        reported.packages.remove("torch");
    }
    found.extend(reported.settings.iter().map(|(name, value)| (&**name, value.clone())));
    (tidy(found), tidy(reported.packages))
}

/// The renderer's arguments, with paths without their folders.
fn arguments(target: &Target) -> Named {
    tidy(target.args.iter().map(|(name, value)| {
        let value = if value.starts_with('/') { &base_name(Path::new(value)) } else { value };
        (name, value.clone())
    }))
}

fn tidy(entries: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Named {
    entries.into_iter().map(|(name, value)| (one_line(name.as_ref()), one_line(&value))).collect()
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/baseline/snapshot.rs"]
mod tests;
