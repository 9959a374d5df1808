use proptest::prelude::*;

use super::*;

/// Follows the operands that `next` makes, each from the one before, its product and its index.
fn follow(multiplier: u64, first: u64, next: impl Fn(u64, u64, u64) -> u64) -> Option<Recurrence> {
    let (mut recurrence, mut operand) = (Recurrence::begin(multiplier, first), first);
    for index in 1..16 {
        recurrence.product = operand.wrapping_mul(multiplier);
        operand = next(operand, recurrence.product, index);
        recurrence.go_on(operand).then_some(())?;
    }
    Some(recurrence)
}

fn identified(found: Option<Recurrence>) -> Option<(Generator, Option<u64>)> {
    found.and_then(|recurrence| Some((recurrence.generator?, recurrence.seed)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn each_twister_is_known_with_its_seed(seed: u64) {
        for (generator, multiplier, seed) in [(Generator::Twister, TWISTER, seed >> 32), (Generator::Twister64, PCG, seed)] {
            let next = |_, product: u64, index| word_of(generator, product.wrapping_add(index));
            let found = identified(follow(multiplier, word_of(generator, seed), next));
            prop_assert_eq!(found, Some((generator, Some(seed))));
        }
    }

    #[test]
    fn a_pcg_is_no_twister_however_small_its_increment(state: u64, increment in prop_oneof![0..4_u64, any::<u64>()]) {
        let found = identified(follow(PCG, state, |_, product, _| product.wrapping_add(increment | 1)));
        prop_assert_eq!(found, Some((Generator::Pcg, None)));
    }

    #[test]
    fn splitmix_is_known_and_a_hash_of_counted_keys_is_not(seed: u64) {
        let operand = |state: u64| state ^ state >> 30;
        let at = |step: u64, index: u64| operand(seed.wrapping_add(step.wrapping_mul(index + 1)));
        let found = |step| identified(follow(SPLITMIX, at(step, 0), |_, _, index| at(step, index)));
        prop_assert_eq!(found(GOLDEN_RATIO), Some((Generator::SplitMix, Some(seed))));
        prop_assert_eq!(found(1), None);
    }
}

#[test]
fn a_hash_of_a_text_with_the_multiplier_of_pcg_is_no_generator() {
    let text = b"a cat in the snow";
    assert!(
        follow(PCG, 0, |_, product, index| product.wrapping_add(text[index as usize].into()))
            .is_none()
    );
}
