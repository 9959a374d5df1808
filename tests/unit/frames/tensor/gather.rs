use proptest::prelude::*;

use super::super::gather::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::damage::seeded() })]

    #[test]
    fn gathering_agrees_with_indexing(axes in prop::collection::vec((1..5_usize, 0..9_usize), 0..4)) {
        let axes: Vec<_> = axes.into_iter().map(|(size, stride)| Axis { size, stride }).collect();
        let places = axes.iter().fold(vec![0], |starts, axis| {
            starts.iter().flat_map(|at| (0..axis.size).map(move |i| at + i * axis.stride)).collect()
        });
        let from: Vec<_> = (0..reach(&axes) as u8).collect();
        let mut to = vec![0; places.len()];
        gather(&from, &axes, 1, &mut to);
        prop_assert_eq!(is_in_order(&axes), to == from);
        prop_assert_eq!(Vec::from_iter(to.into_iter().map(usize::from)), places);
    }
}
