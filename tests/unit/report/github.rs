use super::*;

#[test]
fn no_text_can_end_a_property_or_begin_another_command() {
    let line = command("error", &[("file", "a,line=1::b\n%0A")], "x\r\n::add-mask::y");
    assert_eq!(line, "::error file=a%2Cline=1%3A%3Ab%0A%250A::x%0D%0A::add-mask::y\n");
}

#[test]
fn the_tenth_annotation_of_a_level_stands_for_all_the_later_ones() {
    let error = |line: usize| command("error", &[("line", line.to_string())], "a fault\nits proof");
    let (mut allowance, errors): (Allowance, String) =
        (Allowance::default(), (1..=12).map(error).collect());
    assert_eq!(allowance.admit(&(errors + "::warning title=x::y\n")).lines().count(), 10);
    let rest = "::error title=seedprobe%3A 3 more::line=10: a fault%0Aline=11: a fault%0Aline=12: a fault\n";
    assert_eq!(allowance.rest(), rest);
}
