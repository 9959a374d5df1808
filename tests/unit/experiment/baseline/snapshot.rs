use proptest::prelude::*;

use super::*;
use crate::damage;
use crate::frames::FrameHash;
use crate::judge::Changes;

/// Version 1, as users hold it. This text must never be edited.
const STORED: &str = include_str!("../../../fixtures/stored/baseline-1.toml");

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
