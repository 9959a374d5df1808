use super::*;
use crate::facts::Coverage;
use crate::protocol::Id;
use crate::trace::Origin;

/// Each word is a line, and a digit for each draw's values: `a1 b23`. A capital is in another
/// function.
fn render(text: &str) -> Render {
    let hash = |digits: &str| Id(digits.parse().unwrap_or(0));
    let draws = text.split_whitespace().map(|word| {
        let (line, digits) = word.split_at(1);
        let function = if line < "a" { line } else { "f" };
        Draws {
            call: "randn".into(),
            at: vec![format!("r.py, {function}: {line}")],
            generator: String::new(),
            origin: Origin::Seeded,
            draws: digits.len() as u64,
            values: 1,
            noise: hash(digits),
            sites: Vec::new(),
        }
    });
    Render {
        seed: Seed(1),
        watched: Coverage::All,
        frames: Vec::new(),
        noise: hash(&text.replace(|c: char| !c.is_ascii_digit(), "")),
        weights: None,
        names: Vec::new(),
        sounds: Some(0),
        draws: draws.collect(),
    }
}

#[test]
fn the_first_change_is_named_and_moved_code_is_none() {
    for (before, after, expected) in [
        ("a1 b2", "a1 b2", None),
        ("a1 b2", "b2 a1", None),
        ("a1 b2", "A1 B2", None),
        ("a123", "a1 B23", None),
        ("a1 b2", "x1 a2 b3", Some((DrawChangeKind::Added, 'x'))),
        ("a1 b2", "a1 b2 x3", Some((DrawChangeKind::Added, 'x'))),
        ("", "x1", Some((DrawChangeKind::Added, 'x'))),
        ("a1 b2 c3", "a1 c2", Some((DrawChangeKind::Removed, 'b'))),
        ("a1", "", Some((DrawChangeKind::Removed, 'a'))),
        ("a1 b2 c3", "a4 c5", Some((DrawChangeKind::Changed, 'a'))),
        ("a1 b2", "b1 a2", Some((DrawChangeKind::Changed, 'b'))),
        ("a1 b23", "a1 b234", Some((DrawChangeKind::Changed, 'b'))),
        ("a1 b2", "a1 x3", Some((DrawChangeKind::Changed, 'x'))),
    ] {
        let found = changed_draws(&render(before), &render(after))
            .into_iter()
            .next()
            .map(|it| (it.change, it.after.or(it.before).unwrap().at[0].chars().last().unwrap()));
        assert_eq!(found, expected, "{before} -> {after}");
    }
}
