use super::*;

fn between(one: &[f32], other: &[f32]) -> Difference {
    Difference::between(&Frame::row(one), &Frame::row(other)).unwrap()
}

#[test]
fn a_grey_picture_is_measured_against_a_coloured_one_as_three_channels() {
    let (grey, tinted) = (Frame::pixels(&[[10], [20]]), Frame::pixels(&[[10; 3], [20, 26, 20]]));
    let found = Difference::between(&grey, &tinted).unwrap();
    assert_eq!((found.largest, found.mean, found.share, found.ulps), (6.0, 1.0, 0.5, None));
    assert!((found.psnr.unwrap() - 10.0 * (255.0_f64 * 255.0 / 6.0).log10()).abs() < 1e-9);
}

#[test]
fn each_kind_of_difference_is_told_from_the_others() {
    let ramp: Vec<f32> = (0..100).map(|i| i as f32 / 100.0).collect();
    let looks = |change: fn(f32) -> f32| {
        between(&ramp, &Vec::from_iter(ramp.iter().copied().map(change))).looks_like
    };
    assert_eq!(looks(|v| if v == 0.0 { -0.0 } else { v }), Likeness::EqualValues);
    assert_eq!(looks(f32::next_up), Likeness::Rounding);
    assert_eq!(looks(|v| v + 0.02 * (v * 1e3).sin()), Likeness::Noise);
    assert_eq!(looks(|v| if v == 0.5 { 0.6 } else { v }), Likeness::Content);
    assert_eq!(looks(|v| 1.0 - v), Likeness::Content);
    assert_eq!(looks(|v| 1.0 / v), Likeness::NotFinite);
}

#[test]
fn bytes_are_summed_as_any_other_values_are() {
    let a: Vec<_> = (0..3 * PIXELS_AT_ONCE).map(|i| (i * i % 251) as u8 + 2).collect();
    let b: Vec<_> = a.iter().map(|&it| if it % 5 == 0 { 255 - it } else { it }).collect();
    let (mut fast, mut plain) = (DifferenceSums::default(), DifferenceSums::default());
    fast.add_bytes::<3>(&a, &b);
    plain.add_values([Scalar::U8; 2], 3, &a, &b);
    assert_eq!(fast, plain);
}

#[test]
fn nan_on_both_sides_is_no_difference_and_hides_no_other() {
    let found = between(&[f32::NAN, f32::NAN, 1.0], &[f32::NAN, 0.0, 1.5]);
    assert_eq!((found.not_finite, found.largest, found.mean), (1, 0.5, 0.5));
}
