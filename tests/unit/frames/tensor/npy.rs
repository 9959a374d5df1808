use super::super::Span;
use super::super::npy::arrays;

/// The form and values of the array in a file with this header, or the words of the error.
fn read_with(header: &str) -> Result<(String, Vec<f64>), String> {
    let length = (header.len() as u16).to_le_bytes();
    let file = [b"\x93NUMPY\x01\0", &length[..], header.as_bytes(), &[1, 0, 2, 0]].concat();
    let frame = arrays(Span::of(file)).and_then(|file| file.tensors[0].1.load());
    frame.map(|frame| (frame.form.to_string(), frame.values())).map_err(|error| error.0)
}

fn header(descr: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}  \n")
}

#[test]
fn headers_from_old_numpy_and_other_writers_are_read() {
    for text in [
        header("'<u2'", "(2,)"),
        header("'<u2'", "(2L,)"),
        header("'=u2'", "(2,)"),
        header("\"u2\"", "(2,)") + "  \0",
    ] {
        assert_eq!(read_with(&text), Ok(("u16 2".to_owned(), vec![1.0, 2.0])), "{text}");
    }
    assert_eq!(read_with(&header("'>u2'", "(2,)")).unwrap().1, [256.0, 512.0]);
}

#[test]
fn a_header_that_cannot_be_used_is_refused_with_its_cause() {
    let nested = "(".repeat(5000) + &")".repeat(5000);
    for (descr, shape, cause) in [
        ("[('a', '<u2')]", "(2,)", "named fields"),
        ("'|O'", "(2,)", "its pickle is damaged"),
        ("'<U1'", "(1,)", "text, not numbers"),
        ("'<M8[s]'", "(2,)", "the numpy type <M8[s] is not supported"),
        ("'<u2'", "(3,)", "cut off"),
        ("'<u2'", "(100000, 100000, 100000)", "over the limit"),
        ("'<u2'", "(-2,)", "header is damaged"),
        ("'<u2'", &nested, "header is damaged"),
    ] {
        let error = read_with(&header(descr, shape)).unwrap_err();
        assert!(error.contains(cause), "{descr}: {error}");
    }
}
