use super::frame::spread;
use super::*;

#[test]
fn a_channel_goes_only_if_it_says_nothing_in_every_pixel() {
    assert_eq!(Frame::pixels(&[[1, 2, 3, 255], [4, 4, 4, 255]]).bytes, [1, 2, 3, 4, 4, 4]);
    assert_eq!(Frame::pixels(&[[1, 1, 1, 255], [4, 4, 4, 255]]).bytes, [1, 4]);
    assert_eq!(Frame::pixels(&[[1, 1, 1, 255], [4, 4, 4, 254]]).form.shape, [1, 2, 4]);
}

#[test]
fn widening_undoes_narrowing() {
    let grey = Frame::pixels(&[[1], [4]]);
    let clear = Frame::pixels(&[[0; 4]; 2]);
    assert_eq!(grey.widened(&clear.form).bytes, [1, 1, 1, 255, 4, 4, 4, 255]);
    assert_eq!(spread(&[7, 9], 1, 2, 4), [7, 7, 7, 9]);
}
