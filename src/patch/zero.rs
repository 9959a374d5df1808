//! Rewrites the tests that take seed 0 for no seed.

use itertools::Itertools;

use super::Attempt;
use super::edit::Edit;
use super::frame::Frame;
use super::optional_seed::NoSeed;
use super::syntax::Syntax;

/// Mends the tests in the functions that lead to the seeding, or else those anywhere in their files.
pub fn accept(frames: &[Frame]) -> Attempt {
    let is_the_default = |frame: &&Frame| {
        let mut names = frame.seen.seeds.iter().map(String::as_str).chain(["seed"]);
        names.any(|name| NoSeed::in_file(frame.syntax.module, name).is_zero)
    };
    if let Some(frame) = frames.iter().find(is_the_default) {
        let why = "is in a file whose default seed is 0, so a run with no seed would change; make that \
            default `None`, or pass `--random-seed=0` if 0 is meant to be random";
        return Err(frame.cannot(why));
    }
    let mut edits = Vec::new();
    for is_whole_file in [false, true] {
        for frame in frames {
            let function = frame.syntax.function().filter(|_| !is_whole_file);
            let parts = function.unwrap_or(frame.syntax.module.root()).descendants();
            let seeds = parts.filter(|&part| is_seed(part, &frame.seen.seeds));
            super::edit::add_all(&mut edits, seeds.filter_map(mended_test).collect_vec());
        }
        if !edits.is_empty() {
            return Ok(edits);
        }
    }
    Err(frames[0].cannot("comes after no test such as `if seed:` or `seed or 42`"))
}

fn is_seed(syntax: Syntax, seen: &[String]) -> bool {
    let is_value = ["identifier", "attribute", "subscript"].contains(&syntax.kind());
    let name = syntax.text().trim_end_matches(['"', '\'', ']']).rsplit(['.', '"', '\'']).next();
    let is_named = name.is_some_and(|name| name == "seed" || name.ends_with("_seed"));
    let is_lookup = syntax.kind() == "call"
        && syntax.callee() == "get"
        && syntax.positional_arguments().next().is_some_and(|key| key.text().contains("seed"));
    is_lookup || is_value && (is_named || seen.iter().any(|expression| expression == syntax.text()))
}

/// The edit for the test that `seed` is the subject of, if it is of one.
fn mended_test(seed: Syntax) -> Option<Edit> {
    let (test, name) = (seed.parent()?, seed.text());
    let operator = test.field("operator").or(test.field("operators")).map(Syntax::text);
    let given = || Edit::replace(seed, format!("{name} is not None"));
    match (test.kind(), operator) {
        ("not_operator", _) => Some(Edit::replace(test, format!("{name} is None"))),
        _ if is_condition(seed) => Some(given()),
        ("boolean_operator", Some("or")) if test.field("left") == Some(seed) => {
            let choice = format!("{} if {name} is None else {name}", test.field("right")?.text());
            let needs_brackets = test.parent().is_some_and(|parent| {
                ["boolean_operator", "conditional_expression"].contains(&parent.kind())
            });
            Some(Edit::replace(test, if needs_brackets { format!("({choice})") } else { choice }))
        }
        ("comparison_operator", Some(operator @ (">" | "<="))) => {
            let with_zero = if operator == ">" { ">=" } else { "<" };
            let is_to_zero = test.children().map(Syntax::text).eq([name, "0"]);
            is_to_zero.then(|| Edit::replace(test, format!("{name} {with_zero} 0")))
        }
        _ => None,
    }
}

/// Whether only the truth of an expression is used.
fn is_condition(expression: Syntax) -> bool {
    expression.parent().is_some_and(|parent| match parent.kind() {
        "if_statement" | "elif_clause" => parent.field("condition") == Some(expression),
        "conditional_expression" => parent.children().nth(1) == Some(expression),
        "boolean_operator" | "parenthesized_expression" => is_condition(parent),
        _ => false,
    })
}
