//! Probe files: a command line in TOML, with paths relative to the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::command::CommandSettings;
use super::policy::Waiver;
use super::seed::Seeds;
use super::settings::{CheckSettings, Device, Ranks, Repeats, TargetSettings, Timeout};
use crate::encoding::decode_whole;
use crate::error::{Error, OnFile, Result};
use crate::report::shown_path;
use crate::verdict::{Code, Verdict};

const VERSION: i64 = 1;
const BASELINE_MARK: &str = "# A seedprobe baseline.";

/// A probe file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    #[serde(rename = "version")]
    #[schemars(extend("const" = VERSION))]
    _version: i64,
    model: Option<PathBuf>,
    harness: Option<PathBuf>,
    call: Option<String>,
    diffusers: Option<String>,
    python: Option<PathBuf>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    inject_seed: bool,
    template: Option<PathBuf>,
    output: Option<Globs>,
    exclude: Option<Globs>,
    #[serde(default)]
    stdout: bool,
    ranks: Option<Ranks>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    args: BTreeMap<String, toml::Value>,
    device: Option<Device>,
    timeout: Option<Timeout>,
    #[serde(default)]
    no_head_start: bool,
    #[serde(default)]
    trust: Vec<String>,
    seeds: Option<Seeds>,
    repeats: Option<Repeats>,
    #[serde(default)]
    thorough: bool,
    #[serde(default)]
    locate: bool,
    expect: Option<Verdict>,
    findings: Option<Vec<Code>>,
    #[serde(default)]
    allow: Vec<Waiver>,
    #[serde(default)]
    deny: Vec<Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a glob, or a list of them")]
enum Globs {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug)]
pub struct Written {
    pub model: Option<PathBuf>,
    pub target: TargetSettings,
    pub check: CheckSettings,
}

pub fn is_probe_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn read(path: &Path) -> Result<Written> {
    let bytes = std::fs::read(path).on_file("read", path)?;
    parse(&decode_whole(&bytes).on_file("read", path)?)
        .map_err(|cause| Error::Input(format!("{}: {}", shown_path(path), cause.trim_end())))
}

fn parse(text: &str) -> std::result::Result<Written, String> {
    if text.starts_with(BASELINE_MARK) {
        return Err("this is a baseline; give it to `verify` with `--baseline`".to_owned());
    }
    // The version comes first: a newer file's unknown keys are not misspellings.
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<i64>,
    }
    match toml::from_str::<Versioned>(text).map_err(|error| error.to_string())?.version {
        Some(VERSION) => {}
        Some(other) if other > VERSION => {
            return Err(format!(
                "version {other} needs a newer seedprobe; this one reads {VERSION}"
            ));
        }
        _ => return Err(format!("a probe file starts with `version = {VERSION}`; add that line")),
    }
    let keys: Keys = toml::from_str(text).map_err(|error| error.to_string())?;
    let as_text = |(name, value)| match value {
        toml::Value::String(text) => (name, text),
        other => (name, other.to_string()),
    };
    let Keys { model, harness, device, timeout, seeds, repeats, thorough, .. } = keys;
    let Keys { args, locate, expect, findings, allow, deny, .. } = keys;
    let Keys { call, diffusers, python, command, inject_seed, template, stdout, ranks, .. } = keys;
    let [output, exclude] = [keys.output, keys.exclude].map(|globs| match globs {
        None => Vec::new(),
        Some(Globs::One(glob)) => vec![glob],
        Some(Globs::Many(globs)) => globs,
    });
    let command = CommandSettings { command, inject_seed, template, output, exclude, stdout };
    let args = args.into_iter().map(as_text).collect();
    Ok(Written {
        model,
        target: TargetSettings {
            harness,
            call,
            diffusers,
            python,
            args,
            device,
            timeout,
            command,
            launcher: None,
            no_head_start: keys.no_head_start,
            trust: keys.trust,
        },
        check: CheckSettings {
            seeds,
            repeats,
            thorough,
            locate,
            ranks,
            expect,
            findings,
            allow,
            deny,
        },
    })
}

/// A baseline, or the manifest of a project.
fn has_another_use(path: &Path) -> bool {
    let text =
        std::fs::read(path).ok().and_then(|bytes| Some(decode_whole(&bytes).ok()?.to_string()));
    text.is_some_and(|text| text.starts_with(BASELINE_MARK))
        || ["pyproject.toml", "Cargo.toml"].iter().any(|name| path.ends_with(name))
}

/// Skips hidden names, and does not follow links to folders, which could form a loop.
pub fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir().on_file("list", folder)? {
        let entry = entry.on_file("list", folder)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type().on_file("read", &path)?.is_dir() {
            collect(&path, files)?;
        } else if is_probe_file(&path) && !has_another_use(&path) {
            files.push(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::damage;
    use crate::probe::{Pattern, Seed};

    #[test]
    fn seeds_above_i64_survive_as_numbers_or_strings() {
        let text = "version = 1\nseeds = [18446744073709551615, '9223372036854775808']";
        assert_eq!(parse(text).unwrap().check.seeds, Some(Seeds(Seed(u64::MAX), Seed(1 << 63))));
    }

    #[test]
    fn arguments_become_the_text_that_the_command_line_would_give() {
        let text = "version = 1\nargs = { a = 5, b = 'x \"y\"', c = true, d = [1, 2], e = 0.5 }";
        let values: Vec<_> = parse(text).unwrap().target.args.into_iter().map(|it| it.1).collect();
        assert_eq!(values, ["5", "x \"y\"", "true", "[1, 2]", "0.5"]);
    }

    #[test]
    fn a_byte_order_mark_and_crlf_are_read() {
        let written = parse("\u{feff}version = 1\r\nmodel = 'é m.pt'\r\ntimeout = 5\r\n").unwrap();
        assert_eq!(written.model, Some("é m.pt".into()));
        assert_eq!(written.target.timeout.unwrap().0.as_secs(), 5);
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("model = 'm.pt'", "`version = 1`"),
            ("version = 2\nlater = 1", "needs a newer seedprobe"),
            ("version = 1\nexpcet = 'deterministic'", "unknown field `expcet`"),
            ("version = 1\nexpect = 'determinstic'", "did you mean `deterministic`?"),
            ("version = 1\nallow = ['fixed-nose']", "did you mean `fixed-noise`?"),
            ("version = 1\nseeds = [3, 3]", "both seeds are 3"),
            ("version = 1\nseeds = [-1, 3]", "not `-1`"),
            ("version = 1\ntimeout = -1", "above 0"),
            ("version = 1\nrepeats = 1", "from 2"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    /// Version 1 with every key, as users hold it. This text must never be edited.
    const STORED: &str = include_str!("../../tests/fixtures/stored/probe-1.toml");

    #[test]
    fn a_stored_probe_file_opens_whole() {
        let Written { target, check, .. } = parse(STORED).unwrap();
        assert_eq!((target.command.command.len(), target.args.len()), (6, 2));
        assert_eq!((check.expect, check.allow.len()), (Some(Verdict::SeedSensitive), 1));
    }

    proptest! {
        #![proptest_config(damage::seeded())]

        #[test]
        fn damage_never_makes_a_probe_expect_another_verdict(bytes in damage::any_of(STORED.into())) {
            if let Ok(Ok(written)) = decode_whole(&bytes).map(|text| parse(&text)) {
                prop_assert!(written.check.expect.is_none_or(|it| it == Verdict::SeedSensitive));
                prop_assert!(written.check.seeds.is_none_or(|Seeds(a, b)| a != b));
                for word in written.target.command.command.iter().filter(|it| !it.contains("{{")) {
                    prop_assert!(Pattern::parse(word).map_or(true, |it| it.to_string() == *word));
                }
            }
        }
    }
}
