use serde_json::json;

use super::Part::{Row, Span, Whole};
use super::*;

/// Each word is a draw: the hexadecimal digits of its line and of its noise, and its size.
fn trace(draws: &str) -> Trace {
    let mut events =
        vec![json!({"event": "stream", "id": "a", "generator": 1, "name": "g", "state": "1"})];
    for word in draws.split_whitespace() {
        let (line, noise, values) = (&word[..1], &word[1..2], word[2..].parse::<u64>().unwrap());
        events.push(json!({"event": "chain", "id": line, "role": "noise", "sites": []}));
        events.push(json!({"event": "draw", "stream": "a", "chain": line, "op": format!("op {line}"), "values": values,
            "device": "cpu", "state": "1", "altered": false, "noise": noise}));
    }
    Trace::read(events.iter().join("\n").as_bytes()).unwrap()
}

fn align(reference: &str, other: &str, item: Option<usize>, second_guess: bool) -> Alignment {
    let (reference, other) = (&trace(reference), &trace(other));
    let item = item.map(|number| Item { number, among: 2 });
    let all = |it: &Trace| (0..it.draws.len()).collect();
    Aligner { reference, other, item, second_guess }.align(all(reference), all(other))
}

fn parts(alignment: Alignment) -> Vec<Part> {
    alignment.parts.into_values().collect()
}

#[test]
fn a_draw_that_one_side_adds_puts_no_other_out_of_step() {
    let found = align("a18 b28 c38", "d44 a58 c68", None, false);
    assert_eq!((&found.added[..], &found.removed[..]), (&[0][..], &[1][..]));
    assert_eq!(parts(found), [Whole(0), Whole(2)]);
}

#[test]
fn a_draw_that_has_moved_is_found_by_its_values() {
    assert_eq!(parts(align("a18", "b18", None, false)), [Whole(0)]);
}

#[test]
fn pieces_are_laid_end_to_end() {
    let span = |draws: &[usize], start| Span { draws: draws.to_vec(), start };
    assert_eq!(parts(align("a18", "a24 a34", None, false)), [span(&[0], 0), span(&[0], 4)]);
    assert_eq!(parts(align("a14 a24", "a38", None, false)), [span(&[0, 1], 0)]);
}

#[test]
fn fewer_steps_go_with_the_end_that_their_values_match_and_else_with_the_other() {
    assert_eq!(parts(align("a18 a28 a38", "a28 a38", None, false)), [Whole(1), Whole(2)]);
    assert_eq!(parts(align("a18 a28 a38", "a28 a38", None, true)), [Whole(0), Whole(1)]);
}

#[test]
fn an_item_has_its_row_of_a_shared_draw_or_its_own_draws() {
    assert_eq!(parts(align("a14 a24 b38", "a24 b44", Some(1), false)), [Whole(1), Row(2)]);
    assert_eq!(parts(align("a14 a24 a34 a44", "a34 a44", Some(1), false)), [Whole(2), Whole(3)]);
    assert_eq!(parts(align("a14 a24 a34 a44", "a24 a44", Some(1), false)), [Whole(1), Whole(3)]);
}
