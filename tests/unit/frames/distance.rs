use super::*;

fn distance(one: &[f32], other: &[f32]) -> Distance {
    Distance::between(&Frame::row(one), &Frame::row(other))
}

#[test]
fn distance_is_a_share_of_the_range() {
    let found = distance(&[0.0, 2.0, 4.0, 8.0], &[0.0, 2.0, 6.0, 8.0]);
    assert_eq!(found, Distance { largest: 0.25, rms: 0.125, spread: 0.25 });
}

#[test]
fn one_level_of_a_dull_picture_is_faint() {
    let found = Distance::between(&Frame::pixels(&[[100], [110]]), &Frame::pixels(&[[101], [110]]));
    assert_eq!(found.largest, 1.0 / 255.0);
}

#[test]
fn an_outlier_does_not_hide_a_change_to_the_rest() {
    let frame = |shift: f32| Vec::from_iter((0..99).map(|it| it as f32 + shift).chain([1e9]));
    assert!(distance(&frame(0.0), &frame(10.0)).is_visible());
    assert!(!distance(&frame(0.0), &frame(0.1)).is_visible());
}

#[test]
fn nan_equals_nan_and_is_as_far_as_can_be_from_a_number() {
    assert_eq!(distance(&[f32::NAN, 1.0], &[f32::NAN, 1.0]), Distance::default());
    assert_eq!(distance(&[f32::NAN, 1.0], &[1.0, 1.0]).largest, 1.0);
    assert_eq!(distance(&[1.0], &[1.0, 1.0]), Distance::UNRELATED);
}
