//! `Generator` outside a probe, as a shipped renderer uses it.
//!
//! This file also makes a plain `cargo test` build the worker, which the end-to-end tests need.

use std::panic::{AssertUnwindSafe, catch_unwind};

use seedprobe_tch::Generator;
use tch::{Device, Tensor, kind::FLOAT_CPU};

fn draw() -> Vec<f32> {
    Tensor::randn([4], FLOAT_CPU).try_into().unwrap()
}

fn seeded(seed: u64) -> Generator {
    let mut generator = Generator::new(Device::Cpu).unwrap();
    generator.manual_seed(seed).unwrap();
    generator
}

// One test, because the default generator is shared by all the threads of a test binary.
#[test]
fn scopes_draw_as_torch_does_and_leave_the_default_generator_alone() {
    let [one, two, three] = [1, 2, 3].map(|seed| {
        tch::manual_seed(seed);
        [draw(), draw()]
    });
    let (mut outer, mut inner) = (seeded(1), seeded(2));
    tch::manual_seed(3);

    assert_eq!(draw(), three[0]);
    let drawn = outer.scope(|| [draw(), inner.scope(draw), draw()]);
    assert_eq!(drawn, [one[0].clone(), two[0].clone(), one[1].clone()]);
    assert!(catch_unwind(AssertUnwindSafe(|| inner.scope(|| panic!("in a scope")))).is_err());
    assert_eq!(inner.scope(draw), two[1]);
    assert_eq!(draw(), three[1]);
}

#[test]
fn a_device_without_a_generator_is_an_error() {
    assert!(Generator::new(Device::Cuda(100)).is_err());
    assert!(Generator::new(Device::Vulkan).unwrap_err().to_string().contains("not supported"));
}
