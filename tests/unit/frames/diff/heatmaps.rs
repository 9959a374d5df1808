use super::*;

#[test]
fn equal_values_are_grey_and_the_others_take_the_colour_of_their_difference() {
    let map =
        heat_map(&Frame::row(&[0.0; 4]), &Frame::row(&[0.0, 1e-9, 1.0, f32::NAN]), [256, 2048]);
    assert_eq!(map.dimensions(), (256, 64));
    let colours = [0, 64, 128, 192].map(|x| *map.get_pixel(x, 0));
    assert_eq!(colours, [Rgb([15; 3]), colour(0.0), colour(1.0), NOT_FINITE]);
}

#[test]
fn one_changed_value_survives_the_pooling_of_a_large_frame() {
    let mut values = vec![0.0; 10_000];
    let before = Frame::row(&values);
    values[5003] = 1.0;
    let map = heat_map(&before, &Frame::row(&values), [256, 2048]);
    assert_eq!((map.width(), *map.get_pixel(1000, 0)), (2000, colour(1.0)));
    assert_eq!(*map.get_pixel(1008, 0), OUTLINE);
}
