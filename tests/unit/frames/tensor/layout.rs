use super::super::layout::*;
use super::super::{Encoding, Span, TensorView};

#[test]
fn usual_axis_orders_give_the_expected_frames() {
    for (shape, frames, inner) in [
        (&[6, 7][..], 1, &[6, 7][..]),
        (&[3, 6, 7], 1, &[6, 7, 3]),
        (&[6, 7, 3], 1, &[6, 7, 3]),
        (&[8, 6, 7], 8, &[6, 7]),
        (&[8, 3, 6, 7], 8, &[6, 7, 3]),
        (&[3, 1, 6, 7], 3, &[6, 7]),
        (&[8, 6, 7, 3], 8, &[6, 7, 3]),
        (&[3, 8, 6, 7], 8, &[6, 7, 3]),
        (&[2, 16, 6, 7], 2, &[6, 7, 16]),
        (&[2, 8, 3, 6, 7], 16, &[6, 7, 3]),
        (&[2, 3, 4, 6, 7], 8, &[6, 7, 3]),
        (&[2, 8, 6, 7, 3], 16, &[6, 7, 3]),
    ] {
        let layout = Layout::of(shape).unwrap();
        assert_eq!((layout.frames(), &layout.shape()[..]), (frames, inner), "{shape:?}");
    }
    assert!([&[][..], &[9], &[8, 3, 0, 7]].into_iter().all(|it| Layout::of(it).is_none()));
}

#[test]
fn a_video_gives_the_same_frames_with_channels_first_or_last() {
    let (time, pixels) = (5, 2 * 2);
    let last: Vec<u8> = (0..time * pixels * 3).collect();
    let first = (0..3).flat_map(|c| (0..time * pixels).map(move |i| i * 3 + c)).collect();
    let frame = |bytes: &Vec<u8>, shape: &[usize], index| {
        let encoding = Encoding::named("u8").unwrap();
        let tensor = TensorView::packed(&Span::of(bytes.clone()), encoding, shape, false).unwrap();
        Layout::of(shape).unwrap().frame(&tensor, index).load().unwrap()
    };
    for index in 0..usize::from(time) {
        let one = frame(&first, &[1, 3, 5, 2, 2], index);
        assert_eq!(one.bytes, last[index * 12..][..12]);
        assert_eq!(one.hash(), frame(&last, &[5, 2, 2, 3], index).hash());
    }
}
