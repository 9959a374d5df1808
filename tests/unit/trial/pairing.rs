use proptest::prelude::*;

use super::*;

/// Each frame is written as `FILE=CONTENT`.
fn parse(text: &str) -> Vec<NamedFrame> {
    let frames = text.split(' ').map(|frame| frame.split_once('=').unwrap());
    frames
        .map(|(file, content)| (file.into(), FrameHash(blake3::hash(content.as_bytes()))))
        .collect()
}

fn pair(first: &str, own: &str) -> Option<Vec<usize>> {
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

#[test]
fn an_index_or_a_counter_is_steady_beside_any_other_part_of_a_name() {
    assert_eq!(pair("0_9f3a=a 1_c21e=b", "0_77b0=b 1_e4d2=a"), None);
    assert_eq!(pair("s1234f0=a s1234f1=b", "s5681f0=b s5681f1=a"), None);
    assert_eq!(pair("9f3a_0_0=a 9f3a_0_1=b 9f3a=c", "e4d2_0_0=b e4d2_0_1=a e4d2=c"), None);
    assert_eq!(pair("img12=a img13=b", "img14=b img15=a"), None);
    assert_eq!(pair("0a1f-1=b c2d9-0=a", "5e77-0=b f0b3-1=a"), Some(vec![1, 0]));
    assert_eq!(
        pair("cat_9f=a cat_e3=b dog_1c=c", "cat_4d=b cat_b7=c dog_aa=a"),
        Some(vec![1, 0, 2])
    );
}

#[test]
fn a_video_is_paired_whole() {
    assert_eq!(pair("ab=k ab=a cd=k cd=b", "ef=k ef=b gh=k gh=c"), Some(vec![2, 3, 0, 1]));
    assert_eq!(pair("ab=a ab=b cd=c cd=d", "ef=a ef=d gh=c gh=b"), None);
}

#[test]
fn the_repeat_of_a_second_seed_is_paired_with_that_seed() {
    let mut order = FrameOrder::default();
    assert_eq!(order.add_frames(parse("ab=a cd=b ef=c")), None);
    assert_eq!(order.add_frames(parse("gh=x ij=a kl=y")), Some(vec![1, 0, 2]));
    assert_eq!(order.add_frames(parse("mn=y op=x qr=a")), Some(vec![2, 1, 0]));
}

proptest! {
    #![proptest_config(crate::damage::seeded())]

    #[test]
    fn random_names_never_part_equal_frames(
        names in prop_oneof![
            prop::collection::hash_set("[0-9a-f]{32}", 8),
            prop::collection::hash_set("[0-9a-f]{8}", 8),
            prop::collection::hash_set("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/image", 8),
            prop::collection::hash_set("tmp[a-z0-9_]{8}", 8),
            prop::collection::hash_set("out/frame_[a-z0-9]{3}[a-c_][a-z0-9]{4}", 8),
            prop::collection::hash_set("1700[0-9]{9}", 8),
        ],
        order in Just(vec![0_usize, 1, 2, 3]).prop_shuffle(),
    ) {
        let contents = [0, 1, 2, 3].into_iter().chain(order.iter().copied());
        let frames = names.iter().zip(contents).map(|(name, content)| format!("{name}.png={content}"));
        let frames = frames.collect_vec();
        let places = pair(&frames[..4].join(" "), &frames[4..].join(" ")).unwrap_or(vec![0, 1, 2, 3]);
        prop_assert_eq!(places.iter().map(|&place| order[place]).collect_vec(), [0, 1, 2, 3]);
    }
}
