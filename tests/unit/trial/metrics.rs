use proptest::prelude::*;

use crate::trial::metrics::*;

fn read(text: &str) -> Vec<(String, Reading)> {
    Metrics::parse(text.as_bytes())
        .unwrap_or_else(|it| panic!("{text}: {it}"))
        .values
        .into_iter()
        .collect()
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let clean = read(r#"{"eval.rare": 0.25, "loss": -1500}"#);
    for text in [
        "\u{feff}{\r\n \"eval\": {\"rare\": \"0.25\"},\r\n \"loss\": -1.5e3\r\n}\r\n",
        "{\"eval\": {\"rare\": 9}}\n{\"loss\": -1500}\n{\"eval\": {\"rare\": 0.25}}\n",
        "[{\"loss\": 1}, {\"loss\": -1500, \"eval.rare\": 0.25}]",
        "eval.rare,loss\n0.25,-1500",
        "\u{feff}\"eval.rare\"; loss\r\n0,25; -1500\r\n\r\n",
        "sep=;\neval.rare;loss;\n0.25;-1500;\n",
        "eval.rare\tloss\r0.25\t-1500\r",
        "eval.rare,loss\n\"0,25\",-1500",
        ",eval.rare,loss\n0,0.9,7\n1,0.25,\n2,,-1500\n",
        "metric,value\neval.rare,0.25\nloss,-1500\n",
        "eval.rare;0,25\nloss;-1500\n",
    ] {
        assert_eq!(read(text), clean, "{text}");
    }
    let wide = "\u{feff}eval.rare,loss\r\n0.25,-1500".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(
        Metrics::parse(&Vec::from_iter(wide)).unwrap().values["loss"],
        Reading::Number(-1500.0)
    );
}

#[test]
fn what_is_not_a_finite_number_is_kept_as_it_was_written() {
    let found = read(
        r#"{"a": NaN, "b": -Infinity, "c": 1e999, "d": null, "e": true, "f": "N\"aN", "g": 1}"#,
    );
    let numbers: Vec<_> = found.iter().filter_map(|it| it.1.number()).collect();
    assert_eq!((found.len(), numbers), (7, vec![1.0]));
    assert_eq!(read("a,b\n1,")[1].1, Reading::Other(String::new()));
    assert_eq!(read("a,b\n\"1,500\",2")[0].1, Reading::Other("1,500".to_owned()));
}

#[test]
fn a_file_that_is_cut_off_or_ambiguous_is_refused() {
    for text in [
        "",
        "{\"a\": 1",
        "{}",
        "a,b",
        "a,b\n1",
        "a,a\n1,2",
        "Results,,\na,b,c\n1,2,3",
        "1,2,3\n4,5,6",
        r#"{"a": 1, "a": 2}"#,
        r#"{"a.b": 1, "a": {"b": 2}}"#,
    ] {
        assert!(Metrics::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn no_row_stands_in_for_another_task_an_empty_last_cell_or_an_earlier_trial() {
    let by_task = read(r#"{"rare.acc": 0.1, "common.acc": 0.9}"#);
    assert_eq!(read(r#"[{"task": "rare", "acc": 0.1}, {"task": "common", "acc": 0.9}]"#), by_task);
    assert_eq!(read("epoch,acc\n1,0.9\n2,")[0].1, Reading::Other(String::new()));
    assert_eq!(read("# a log\nacc,epoch\n0.9,1\n#DIV/0!,2")[0].1, Reading::of("#DIV/0!"));
    let appended = Metrics::parse_after(b"{\"a\": 1}\n", b"{\"a\": 1}\n{\"b\": 2}\n").unwrap();
    assert_eq!(Vec::from_iter(appended.values.keys()), ["b"]);
    let printed = Metrics::parse_printed(b"hi\n{\"a\": 1}\n{\"b\": 2, \"c\": \"x\"}").unwrap();
    assert_eq!(printed.values.len(), 3);
}

#[test]
fn a_scorers_chatter_is_passed_over() {
    for text in [
        "0.5",
        "loading, please wait\n0.5\n",
        "[info] ready\n{\n \"score\": 0.5\n}\n",
        "loading\n{\"score\": 0.5}",
    ] {
        let found = Metrics::parse_printed(text.as_bytes()).unwrap().values;
        assert_eq!(Vec::from_iter(found), [("score".to_owned(), Reading::Number(0.5))], "{text}");
    }
}

proptest! {
    #![proptest_config(crate::damage::seeded())]

    #[test]
    fn no_text_panics_or_gives_a_number_that_is_not_finite(text in r#"[{}\[\]:,;"\\\n\r0-9eaN. é-]{0,40}"#) {
        let values = Metrics::parse_printed(text.as_bytes()).unwrap_or_default().values;
        prop_assert!(values.values().filter_map(Reading::number).all(f64::is_finite));
    }
}
