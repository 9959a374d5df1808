use super::*;

fn reds(values: &[f32]) -> Vec<u8> {
    let frame = Frame::row(values);
    draw(&frame, Extent::in_frame(&frame)).pixels().map(|pixel| pixel[0]).collect()
}

#[test]
fn customary_ranges_keep_their_scale_and_others_are_stretched() {
    assert_eq!(reds(&[0.2, 0.6]), [51, 153]);
    assert_eq!(reds(&[-0.6, 1.0]), [51, 255]);
    assert_eq!(reds(&[-4.0, 6.0, f32::NAN]), [0, 255, 255]);
}

#[test]
fn bytes_keep_their_values_with_or_without_alpha() {
    let colour = Frame::pixels(&[[3, 90, 200], [7, 8, 9]]);
    let with_alpha = Frame::pixels(&[[3, 90, 200, 50], [7, 8, 9, 60]]);
    for frame in [colour, with_alpha] {
        let extent = Extent::in_frame(&frame);
        assert_eq!(extent, Extent { low: 3.0, high: 200.0 });
        assert_eq!(draw(&frame, extent).into_raw(), [3, 90, 200, 7, 8, 9]);
    }
}
