use super::*;

#[test]
fn no_text_can_end_a_property_or_begin_another_command() {
    let line = command("error", &[("file", "a,line=1::b\n%0A")], "x\r\n::add-mask::y");
    assert_eq!(line, "::error file=a%2Cline=1%3A%3Ab%0A%250A::x%0D%0A::add-mask::y\n");
}
