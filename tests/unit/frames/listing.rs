use proptest::prelude::*;

use super::*;
use crate::damage;

/// Version 1, as users hold it. These texts must never be edited.
const STORED: &str = include_str!("../../fixtures/stored/hashes-1.txt");
const STORED_JSON: &str = include_str!("../../fixtures/stored/hashes-1.json");

#[test]
fn a_stored_listing_opens_whole() {
    assert_eq!(parse_text(STORED).unwrap().to_string(), STORED);
    assert_eq!(parse_json(STORED_JSON), parse_text(STORED));
}

fn listing() -> impl Strategy<Value = Listing> {
    let name = "(?s)[ \"#\\[\\]0-9a\\\\]{0,4}|.{0,6}";
    let label = (name, prop::option::of(name), prop::option::of(0..99_usize));
    let entry =
        (label, prop::sample::select(vec![vec![], vec![4, 6], vec![2, 3, 4, 5]]), any::<u8>());
    let entry = entry.prop_map(|((file, name, index), shape, seed)| {
        let label = Label { file: file.into(), name: name.map(Into::into), index };
        super::entry(&blake3::hash(&[seed]).to_hex(), "bf16", shape, label).unwrap()
    });
    let silence = prop::option::of(prop::sample::select(&Silence::ALL[..]));
    (prop::collection::vec(entry, 1..4), 0..3_usize, 0..3_usize, silence).prop_map(
        |(entries, files, values, silence)| Listing {
            silence,
            viewings: Vec::new(),
            entries,
            skipped: Skipped { files, values },
        },
    )
}

proptest! {
    #![proptest_config(damage::seeded())]

    #[test]
    fn a_listing_reads_back_whatever_its_names(listing in listing()) {
        prop_assert_eq!(&parse_text(&listing.to_string()).unwrap(), &listing);
        prop_assert_eq!(parse_json(&serde_json::to_string(&listing).unwrap()).unwrap(), listing);
    }

    #[test]
    fn a_damaged_listing_never_loses_a_frame(bytes in damage::any_of(STORED.into()), json in damage::any_of(STORED_JSON.into())) {
        let count = parse_text(STORED).unwrap().entries.len();
        for listing in [parse_text(&decode(&bytes)), parse_json(&decode(&json))].iter().flatten() {
            prop_assert_eq!(listing.entries.len(), count);
        }
    }

    #[test]
    fn a_listing_that_is_cut_off_never_reads_as_a_shorter_one(listing in listing()) {
        let text = listing.to_string();
        for (end, _) in text.char_indices() {
            prop_assert!(parse_text(&text[..end]).is_err() || parse_text(&text[..end]).unwrap().entries == listing.entries);
        }
    }
}
