//! Everything but the noise that may decide a render's frames, by name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use super::one_line;
use crate::probe::Target;
use crate::report::base_name;
use crate::trace::Trace;

type Named = BTreeMap<String, String>;

/// The settings, and the packages. Of a target that cannot be watched, only the CPU is known.
pub fn of(target: &Target, trace: &Trace) -> (Named, Named) {
    // A launcher's renders may be on any machine but this.
    let here = |value: String| if target.launcher.is_some() { "unknown".to_owned() } else { value };
    let mut found = vec![("cpu", here(cpu()))];
    let Some(mut reported) = trace.environment.clone() else {
        return (tidy(found), Named::new());
    };
    if reported.device.starts_with("cuda") {
        found.extend([
            ("gpu", here(ask_driver("name"))),
            ("driver", here(ask_driver("driver_version"))),
        ]);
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

/// Secrets are hidden, and a path loses its folders.
pub fn arguments(target: &Target) -> Named {
    tidy(target.args.iter().map(|(name, value)| {
        let value = if value.starts_with('/') { &base_name(Path::new(value)) } else { value };
        (name, target.secrets.hide(value))
    }))
}

fn tidy(entries: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Named {
    entries.into_iter().map(|(name, value)| (one_line(name.as_ref()), one_line(&value))).collect()
}

fn cpu() -> String {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = text.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |model| model.1.trim()).to_owned()
}

/// Each answer that some GPU of this machine gives.
fn ask_driver(question: &str) -> String {
    let mut command = Command::new("nvidia-smi");
    command.args(["--format=csv,noheader", &format!("--query-gpu={question}")]);
    let Some(output) = command.output().ok().filter(|output| output.status.success()) else {
        return "unknown".to_owned();
    };
    let text = String::from_utf8_lossy(&output.stdout);
    Vec::from_iter(BTreeSet::from_iter(text.lines().map(str::trim))).join(", ")
}
