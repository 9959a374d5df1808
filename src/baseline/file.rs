//! A snapshot as TOML, which `docs/formats.md` describes.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::{Snapshot, VERSION};
use crate::atomic;
use crate::encoding::decode_whole;
use crate::error::{OnFile, Result};

const HEADING: &str = "# A seedprobe baseline. `seedprobe verify --update` renews it.\n";
const MERGE_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// A million frames under each of two seeds take 144 MB.
const LARGEST: u64 = 256 << 20;

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let found = path.metadata().map_err(|cause| cause.to_string())?;
            if !found.is_file() || found.len() > LARGEST {
                return Err(NO_BASELINE.to_owned());
            }
            let bytes = fs::read(path).map_err(|cause| cause.to_string())?;
            parse(&decode_whole(&bytes)?)
        };
        read().on_file("use the baseline", path)
    }

    /// A file that already says the same is left untouched.
    pub fn write(&self, path: &Path) -> Result<()> {
        if Self::read(path).is_ok_and(|old| old == *self) {
            return Ok(());
        }
        let text = toml::to_string_pretty(self).on_file("write", path)?;
        atomic::replace(path, (HEADING.to_owned() + &text).as_bytes())
    }
}

const NO_BASELINE: &str = "it is not a file that `seedprobe record` wrote";

fn parse(text: &str) -> std::result::Result<Snapshot, String> {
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
        Outline { version: Some(VERSION), verdict: Some(_) } => {}
        Outline { version: Some(newer), .. } if newer > VERSION => {
            return Err(format!(
                "version {newer} needs a newer seedprobe; this one reads {VERSION}"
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::baseline::Changes;
    use crate::damage;
    use crate::frames::FrameHash;

    /// Version 1, as users hold it. This text must never be edited.
    const STORED: &str = include_str!("../../tests/fixtures/stored/baseline-1.toml");

    #[test]
    fn a_stored_baseline_opens_whole_however_an_editor_saved_it() {
        let snapshot = parse(STORED).unwrap();
        assert_eq!(HEADING.to_owned() + &toml::to_string_pretty(&snapshot).unwrap(), STORED);
        assert_eq!(parse(&format!("\u{feff}{}", STORED.replace('\n', "\r\n"))), Ok(snapshot));
    }

    #[test]
    fn a_baseline_that_is_cut_off_is_refused_or_has_all_its_frames() {
        let frames = |it: Snapshot| Vec::from_iter(it.renders.into_iter().map(|it| it.frames));
        let whole = frames(parse(STORED).unwrap());
        for snapshot in STORED.char_indices().filter_map(|(end, _)| parse(&STORED[..end]).ok()) {
            assert_eq!(frames(snapshot), whole);
        }
    }

    #[test]
    fn the_largest_seed_survives() {
        let snapshot = parse(&STORED.replace("5681", &u64::MAX.to_string())).unwrap();
        assert_eq!(snapshot.seeds[1].0, u64::MAX);
        assert_eq!(parse(&toml::to_string_pretty(&snapshot).unwrap()), Ok(snapshot));
    }

    proptest! {
        #![proptest_config(damage::seeded())]

        #[test]
        fn a_damaged_baseline_never_accepts_other_frames(bytes in damage::any_of(STORED.into())) {
            let mut other = parse(STORED).unwrap();
            for render in &mut other.renders {
                render.frames.fill(FrameHash(blake3::hash(b"another frame")));
            }
            if let Ok(Ok(damaged)) = decode_whole(&bytes).map(|text| parse(&text)) {
                let changes = Changes::between(&damaged, &other, Some(1e9));
                prop_assert!(changes.renders.iter().all(|shift| shift.drift.is_some()));
                let has_other_seeds = damaged.seeds != other.seeds;
                prop_assert!(has_other_seeds || changes.renders.len() == 2);
            }
        }
    }
}
