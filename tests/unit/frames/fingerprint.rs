use super::*;

fn row(values: &[f32]) -> Fingerprint {
    Fingerprint::of(&Frame::row(values))
}

#[test]
fn sign_of_zero_and_payload_of_nan_change_the_hash_but_not_the_content() {
    let (one, other) = (row(&[1.0, 0.0, f32::NAN]), row(&[1.0, -0.0, -f32::NAN]));
    assert_ne!(one.hash, other.hash);
    assert_eq!(one.content, other.content);
    assert_ne!(one.content, row(&[1.0, 1e-45, f32::NAN]).content);
}

#[test]
fn flat_and_nan_frames_are_blank_and_a_single_number_is_not() {
    assert!(Fingerprint::of(&Frame::pixels(&[[9, 0, 0]; 2])).blank);
    assert!(row(&[f32::NAN, f32::INFINITY]).blank);
    assert!(row(&[0.0, -0.0]).blank);
    assert!(!row(&[0.0, 0.1]).blank);
    assert!(!row(&[0.5]).blank);
}
