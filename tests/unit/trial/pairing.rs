use crate::frames::{FrameHash, Label};
use crate::trial::pairing::*;

/// Each frame is written as `FILE=CONTENT`.
fn pair(first: &str, own: &str) -> Option<Vec<usize>> {
    let parse = |text: &str| -> Vec<_> {
        let frames = text.split(' ').map(|it| it.split_once('=').unwrap());
        let label = |file: &str| Label { file: file.into(), name: None, index: None };
        frames
            .map(|(file, content)| (label(file), FrameHash(blake3::hash(content.as_bytes()))))
            .collect()
    };
    match_frames(&parse(first), &parse(own))
}

#[test]
fn files_that_only_changed_places_are_paired_again() {
    assert_eq!(pair("1234-out=a 3000-in=b", "3000-in=b 5681-out=c"), Some(vec![1, 0]));
    assert_eq!(pair("t1/1234=a t1/3000=b", "t2/3000=b t2/5681=c"), Some(vec![1, 0]));
    assert_eq!(pair("s_17=a s_52=b", "s_20=b s_93=a"), Some(vec![1, 0]));
    assert_eq!(pair("ab=a cd=b ef=c", "gh=c ij=a kl=d"), Some(vec![1, 2, 0]));
}

#[test]
fn frames_that_trade_places_under_steady_names_have_moved() {
    assert_eq!(pair("0=a 1=b", "0=b 1=a"), None);
    assert_eq!(pair("t1/0=a t1/1=b", "t2/0=b t2/1=a"), None);
    assert_eq!(pair("1234-0=a 1234-1=b", "5681-0=b 5681-1=a"), None);
}
