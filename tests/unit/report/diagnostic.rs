use crate::report::diagnostic::*;

#[test]
fn the_underline_covers_the_call_and_survives_any_column() {
    let line = "  é = f(torch.randn(size(x)), y) ";
    assert_eq!(&line[span(line, Some(10))], "torch.randn(size(x))");
    for column in [None, Some(0), Some(4), Some(999)] {
        assert_eq!(&line[span(line, column)], line.trim());
    }
    assert_eq!(span("  ", None), 0..0);
}
