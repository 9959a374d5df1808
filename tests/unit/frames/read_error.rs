use super::*;

#[test]
fn a_panic_in_a_decoder_becomes_an_error_of_the_file() {
    let error = guarded::<()>(|| panic!("row {} is missing", 7)).unwrap_err();
    assert_eq!(error.0, "it is damaged, and the decoder gave up: row 7 is missing");
}
