use super::*;

fn bytes(shape: &[usize]) -> Noise {
    let count = shape.iter().product::<usize>() as u8;
    Noise { dtype: Dtype::U8, shape: shape.to_vec(), bytes: (0..count).collect() }
}

#[test]
fn an_items_row_is_cut_along_the_axis_of_the_batch() {
    assert_eq!(bytes(&[2, 3]).row(1, 2, &[1, 3]).bytes, [3, 4, 5]);
    assert_eq!(bytes(&[2, 3]).row(1, 2, &[3]).bytes, [3, 4, 5]);
    assert_eq!(bytes(&[2, 2, 2]).row(1, 2, &[2, 1, 2]).bytes, [2, 3, 6, 7]);
    assert_eq!(
        bytes(&[2, 2, 2]).with_row_repeated(1, 2, &[2, 1, 2]).bytes,
        [2, 3, 2, 3, 6, 7, 6, 7]
    );
}

#[test]
fn a_span_runs_across_draws_and_never_past_their_end() {
    let draws = [bytes(&[3]), bytes(&[2])];
    assert_eq!(Noise::span(&draws, 2, 2).unwrap().bytes, [2, 0]);
    assert_eq!(Noise::span(&draws, 4, 2), None);
}

#[test]
fn values_fit_another_shape_unless_its_axes_have_changed_places() {
    assert!(bytes(&[2, 3]).can_take(&bytes(&[1, 6])));
    assert!(!bytes(&[2, 3]).can_take(&bytes(&[3, 2])));
    assert!(!bytes(&[2, 3]).can_take(&bytes(&[7])));
}

#[test]
fn values_that_are_rounded_to_a_narrower_type_are_equal() {
    let wide = |it: f64| Noise { dtype: Dtype::F64, shape: vec![], bytes: it.to_le_bytes().into() };
    let narrow = Noise { dtype: Dtype::F32, shape: vec![], bytes: 0.1_f32.to_le_bytes().into() };
    assert!(narrow.equals(&wide(0.1)) && !narrow.equals(&wide(0.1001)));
}
