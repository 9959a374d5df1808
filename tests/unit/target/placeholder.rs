use crate::target::placeholder::*;

#[test]
fn only_placeholders_are_replaced_and_their_values_are_not_read_again() {
    let value = |it| if it == Placeholder::Seed { "7".into() } else { "{seed} é".into() };
    for (pattern, filled) in [
        ("--seed={seed}", "--seed=7"),
        ("{out}/{seed}{seed}", "{seed} é/77"),
        (r#"{"a":{"seed":{seed}}}"#, r#"{"a":{"seed":7}}"#),
        ("${HOME} {} {0} {a,b} {{name}} {é} {", "${HOME} {} {0} {a,b} {name} {é} {"),
    ] {
        assert_eq!(Pattern::parse(pattern).unwrap().fill(&value), filled);
    }
    assert!(Pattern::parse("{sead}").unwrap_err().contains("did you mean `{seed}`?"));
}
