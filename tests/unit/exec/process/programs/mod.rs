use super::*;

fn examine(executable: &str, line: &str) -> Result<usize, String> {
    let words = line.split(' ').map(str::to_owned).collect();
    let program =
        Program { pid: Some(1), executable: executable.into(), words, ..Program::default() };
    program.examine().map(|files| files.len())
}

#[test]
fn a_name_is_harmless_only_where_the_system_installed_it() {
    assert_eq!(examine("/usr/bin/git", "git rev-parse HEAD"), Ok(0));
    assert_eq!(examine("/usr/bin/x86_64-linux-gnu-g++-12", "g++ --version"), Ok(0));
    assert_eq!(examine("/home/me/bin/git", "git status"), Err("the program git".into()));
    assert_eq!(examine("/usr/bin/mawk", "cat a.txt"), Err("the program cat".into()));
}

#[test]
fn a_harmless_program_is_unknown_with_a_device_or_an_unknown_option() {
    assert_eq!(examine("/usr/bin/dash", "sh -c ls >/dev/null"), Ok(0));
    assert!(examine("/usr/bin/head", "head -c 9 /dev/urandom").is_err());
    assert_eq!(examine("/usr/bin/sort", "sort -nr a.txt"), Ok(0));
    assert!(examine("/usr/bin/sort", "sort -R a.txt").is_err());
}
