use super::*;

fn steps(value: &str) -> Varied {
    Varied { name: "steps".into(), value: value.into() }
}

#[test]
fn only_a_placeholder_is_filled() {
    assert_eq!(steps("4").fill("{steps}-{seed}-{steps}").unwrap(), "4-{seed}-4");
    assert_eq!(steps("4").fill(r#"{"n":{steps}}"#).unwrap(), r#"{"n":4}"#);
    assert_eq!(steps("4").fill("${steps} {{steps}} steps"), None);
}

#[test]
fn an_empty_value_drops_its_word_and_a_value_stays_one_word() {
    for (value, expected) in [("", &["run", ""][..]), ("a b; c", &["run", "a b; c", ""])] {
        let mut words = ["run", "{steps}", ""].map(String::from).to_vec();
        assert!(steps(value).fill_words(&mut words));
        assert_eq!(words, expected);
    }
}
