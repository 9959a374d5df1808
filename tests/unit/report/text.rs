use crate::base::figure;
use crate::report::text::*;

#[test]
fn a_figure_keeps_three_digits_and_is_never_rounded_to_zero() {
    let figures = [0.0, 2.0, 0.123456, 65535.0, 1.1920929e-7, 3e9].map(figure);
    assert_eq!(figures, ["0", "2", "0.123", "65535", "1.19e-7", "3e9"]);
}

#[test]
fn escape_sequences_do_not_reach_the_terminal() {
    assert_eq!(printable("a\u{1b}[2Jb\rc\né"), "ab\u{fffd}c\né");
}
