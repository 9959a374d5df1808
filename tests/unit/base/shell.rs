use std::os::unix::ffi::OsStrExt;

use super::*;

#[test]
fn a_word_is_quoted_only_if_a_shell_would_change_it() {
    assert_eq!(shell_option("--run-dir", "runs/a-1"), "--run-dir runs/a-1");
    for word in ["my runs", "it's", "$HOME", "`id`", "a\"b\\", "~", "*", "#1", "", "é (2)"] {
        assert_ne!(shell_word(word), word);
        assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
    }
}

#[test]
fn a_leading_dash_makes_no_option() {
    assert_eq!(shell_option("--trust", "-x y"), "--trust='-x y'");
    assert_eq!(shell_path(Path::new("-a.toml")), "./-a.toml");
}

#[test]
fn what_a_report_cannot_show_is_spelled_out() {
    assert_eq!(shell_word(OsStr::from_bytes(b"a\n\xff'")), r"$'a\n\xff\''");
}
