use super::Scalar::*;

#[test]
fn eight_bit_floats_have_their_published_extremes() {
    assert_eq!(F8E4M3.decode(&[0x7e, 0x01, 0xb8]), [448.0, 0.5_f64.powi(9), -1.0]);
    assert_eq!(F8E5M2.decode(&[0x7b, 0x01, 0xbc]), [57344.0, 0.5_f64.powi(16), -1.0]);
    assert!(F8E4M3.decode(&[0xff])[0].is_nan());
}

#[test]
fn steps_are_exact_across_zero_and_beyond_the_precision_of_f64() {
    let floats = |a: f32, b: f32| F32.steps_between(&a.to_le_bytes(), &b.to_le_bytes());
    assert_eq!(floats(1.0, 1.0_f32.next_up()), 1);
    assert_eq!(floats(0.0_f32.next_down(), 0.0_f32.next_up()), 2);
    assert_eq!(floats(0.0, -0.0), 0);
    let integers = |a: i64, b: i64| I64.steps_between(&a.to_le_bytes(), &b.to_le_bytes());
    assert_eq!(integers(i64::MAX, i64::MAX - 1), 1);
    assert_eq!(integers(i64::MIN, i64::MAX), u64::MAX);
}

#[test]
fn names_are_those_that_stored_hashes_were_made_with() {
    let all = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F8E4M3, F8E5M2, F16, Bf16, F32, F64];
    let names = all.map(<&str>::from);
    assert_eq!(
        names.join(" "),
        "bool u8 i8 u16 i16 u32 i32 u64 i64 f8e4m3 f8e5m2 f16 bf16 f32 f64"
    );
    assert_eq!(names.map(|name| name.parse()), all.map(Ok));
}
