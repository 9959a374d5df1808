use proptest::prelude::*;

use super::*;
use crate::base::Seed;
use crate::damage;
use crate::target::Pattern;

#[derive(Debug)]
struct ProbeFile {
    model: Option<PathBuf>,
    target: TargetSettings,
    check: CheckSettings,
}

/// The settings of a file, with nothing on the command line.
fn parse(text: &str) -> Result<ProbeFile, String> {
    let (model, target, check) = super::parse(text)?.under(Default::default(), Default::default());
    Ok(ProbeFile { model, target, check })
}

#[test]
fn the_command_line_wins_over_the_file_and_adds_to_its_lists() {
    let text = "version = 1\nrepeats = 3\nthorough = true\ntrust = ['a']\nargs = { n = 1 }\n\
        output = 'a.png'\nexclude = 'a.txt'";
    let mut target = TargetSettings::default();
    (target.trust, target.args) = (vec!["b".into()], vec![("n".into(), "2".into())]);
    (target.command.output, target.command.exclude) = (vec!["b.png".into()], vec!["b.txt".into()]);
    let check = CheckSettings { repeats: Some(Repeats(4)), ..Default::default() };
    let (_, target, check) = super::parse(text).unwrap().under(target, check);
    assert_eq!((check.repeats.unwrap().0, check.thorough), (4, true));
    assert_eq!(target.args.last().unwrap().1, "2");
    assert_eq!(target.trust, ["a", "b"]);
    assert_eq!(target.command.output, ["b.png"]);
    assert_eq!(target.command.exclude, ["a.txt", "b.txt"]);
}

#[test]
fn seeds_above_i64_survive_as_numbers_or_strings() {
    let text = "version = 1\nseeds = [18446744073709551615, '9223372036854775808']";
    assert_eq!(parse(text).unwrap().check.seeds, Some(Seeds(Seed(u64::MAX), Seed(1 << 63))));
}

#[test]
fn arguments_become_the_text_that_the_command_line_would_give() {
    let text = "version = 1\nargs = { a = 5, b = 'x \"y\"', c = true, d = [1, 2], e = 0.5 }";
    let values: Vec<_> = parse(text).unwrap().target.args.into_iter().map(|it| it.1).collect();
    assert_eq!(values, ["5", "x \"y\"", "true", "[1, 2]", "0.5"]);
}

#[test]
fn a_byte_order_mark_and_crlf_are_read() {
    let written = parse("\u{feff}version = 1\r\nmodel = 'é m.pt'\r\ntimeout = 5\r\n").unwrap();
    assert_eq!(written.model, Some("é m.pt".into()));
    assert_eq!(written.target.timeout.unwrap().0.as_secs(), 5);
}

#[test]
fn each_mistake_is_named() {
    for (text, cause) in [
        ("model = 'm.pt'", "`version = 1`"),
        ("version = 2\nlater = 1", "needs a newer seedprobe"),
        ("version = 1\nexpcet = 'deterministic'", "unknown field `expcet`"),
        ("version = 1\nexpect = 'determinstic'", "did you mean `deterministic`?"),
        ("version = 1\nallow = ['fixed-nose']", "did you mean `fixed-noise`?"),
        ("version = 1\nseeds = [3, 3]", "both seeds are 3"),
        ("version = 1\nseeds = [-1, 3]", "not `-1`"),
        ("version = 1\ntimeout = -1", "above 0"),
        ("version = 1\nrepeats = 1", "from 2"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

/// Version 1 with every key, as users hold it. This text must never be edited.
const STORED: &str = include_str!("../../../fixtures/stored/probe-1.toml");

#[test]
fn a_stored_probe_file_opens_whole() {
    let ProbeFile { target, check, .. } = parse(STORED).unwrap();
    assert_eq!((target.command.command.len(), target.args.len()), (6, 2));
    assert_eq!((check.policy.expect, check.policy.allow.len()), (Some(Verdict::SeedSensitive), 1));
}

proptest! {
    #![proptest_config(damage::seeded())]

    #[test]
    fn damage_never_makes_a_probe_expect_another_verdict(bytes in damage::any_of(STORED.into())) {
        if let Ok(Ok(written)) = decode_whole(&bytes).map(|text| parse(&text)) {
            prop_assert!(written.check.policy.expect.is_none_or(|it| it == Verdict::SeedSensitive));
            prop_assert!(written.check.seeds.is_none_or(|Seeds(a, b)| a != b));
            for word in written.target.command.command.iter().filter(|it| !it.contains("{{")) {
                prop_assert!(Pattern::parse(word).map_or(true, |it| it.to_string() == *word));
            }
        }
    }
}
