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
        "eval.rare,loss\n０．２５,(1500)",
        "eval.rare;loss\n0,25;1.500-",
        "```csv\neval.rare,loss\n0.25,−1500\n```\n",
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
fn lines_that_only_lay_out_a_table_of_tasks_change_nothing() {
    let clean = read("task,acc,time\nrare,0.1,7\ncommon,0.9,8\n");
    assert_eq!(clean.len(), 4);
    for text in [
        "task,acc,time\n,%,s\nrare,0.1,7\ncommon,0.9,8\n",
        "task,acc,time\nname,(share),[s]\nrare,0.1,7\ncommon,0.9,8\n",
        "task,acc,time\nUnit,share,ticks\nrare,0.1,7\ncommon,0.9,8\n",
        ",,\ntask,acc,time\n,,\nrare,0.1,7\n,,\ncommon,0.9,8\n,,\n",
        " \ntask,acc,time\n   \nrare,0.1,7\n\t\ncommon,0.9,8\n \n",
        "task,acc,time\nrare,0.1,7\ntask,acc,time\ncommon,0.9,8\n",
        "task, \"acc\", time\nrare, \"0.1\", 7\ncommon, 0.9, 8\n",
        "\tacc\ttime\nrare\t0.1\t7\ncommon\t0.9\t8\n",
    ] {
        assert_eq!(read(text), clean, "{text}");
    }
    assert_eq!(read("metric,value\n,%\nacc,3\nf1,4"), read(r#"{"acc": 3, "f1": 4}"#));
}

#[test]
fn a_task_keeps_its_row_whatever_its_name_and_its_values() {
    let names = |text| Vec::from_iter(read(text).into_iter().map(|(name, _)| name));
    let expected = ["3d.acc", "3d.f1", "flat.acc", "flat.f1"];
    assert_eq!(names("task,acc,f1\n3d,failed,failed\nflat,1,2"), expected);
    assert_eq!(names("task,acc,f1\n3d,,1\nflat,1,"), expected);
    assert_eq!(names("epoch,acc,note\n1,1,warm\n2,2,\n3,3,best"), ["acc", "epoch", "note"]);
    assert_eq!(read("acc\n0.9\n\"\"\n")[0].1, Reading::of(""));
}

#[test]
fn the_other_cells_say_whether_a_mark_is_between_thousands() {
    for (text, expected) in [
        ("a;b\n2.400;0,25", 2400.0),
        ("a\tb\n-1.002.400\t0,25", -1_002_400.0),
        ("a;b\n2.400,5;1", 2400.5),
        ("a;b\n2\u{a0}400;0,25", 2400.0),
        ("a;b\n2,400;0.25", 2400.0),
        ("a,b\n\"2,400\",0.25", 2400.0),
        ("a,b\n\"2,400\",\"0,25\"", 2.4),
        ("a;b\n2.400;0.25", 2.4),
        ("a,b\n2.400,3", 2.4),
        ("a,b,gpus\n2.400,0.5,\"0,1\"", 2.4),
        ("a;b\n2,400;3", 2.4),
    ] {
        assert_eq!(read(text)[0].1, Reading::Number(expected), "{text}");
    }
}

#[test]
fn an_ambiguous_table_is_refused_with_its_place_even_from_a_scorer() {
    for (text, cause) in [
        ("a;0,25\r\n\r\nb;0.5\r\nc;2.400", "on line 4, `2.400` may be 2.4 or 2400"),
        ("a;b\n1,500;2.400", "on line 2, `1,500` may be"),
        ("task,acc\nrare,1\ncommon,2\n,3", "`task` tells its rows apart, and is empty in row 3"),
    ] {
        for parse in [Metrics::parse, Metrics::parse_printed] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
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
