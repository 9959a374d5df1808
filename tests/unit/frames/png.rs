use super::*;

#[test]
fn blending_is_exact_where_a_layer_is_opaque_or_clear() {
    for (below, above, blended) in [
        ([1, 2, 3, 255], [9, 8, 7, 255], [9, 8, 7, 255]),
        ([1, 2, 3, 255], [9, 8, 7, 0], [1, 2, 3, 255]),
        ([1, 2, 3, 0], [9, 8, 7, 100], [9, 8, 7, 100]),
        ([0, 0, 250, 255], [250, 0, 0, 51], [50, 0, 200, 255]),
    ] {
        let mut pixel = below;
        blend(&mut pixel, &above, 1);
        assert_eq!(pixel, blended);
    }
}
