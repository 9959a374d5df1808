use super::*;

#[test]
fn frames_read_as_ranges() {
    assert_eq!(FrameSet::from_iter([0, 2, 3, 4, 7]).among(8), "frames 0, 2-4, 7 of 8");
    assert_eq!(FrameSet::all(8).among(8), "all 8 frames");
    let scattered = FrameSet::from_iter((0..100).step_by(2)).to_string();
    assert_eq!(scattered, "0, 2, 4, 6, 8, 10, 12, 14, ... (50 in all)");
}
