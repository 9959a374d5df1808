use super::*;

#[test]
fn values_are_split_at_commas_outside_brackets() {
    assert_eq!(split_values("20, 21"), ["20", "21"]);
    assert_eq!(split_values("[1,2],(3,4)"), ["[1,2]", "(3,4)"]);
    assert_eq!(split_values(r"a fox\, red,"), ["a fox, red", ""]);
}

#[test]
fn a_rule_gives_each_item_its_seed() {
    let seeds = |rule| item_seeds(rule, Seed(10), 3).map(|it| it.iter().join(" "));
    assert_eq!(seeds("seed+i").unwrap(), "10 11 12");
    assert_eq!(seeds("seed * 100 - i").unwrap(), "1000 999 998");
    assert_eq!(seeds("7, seed, 9").unwrap(), "7 10 9");
    for rule in ["", "seed+", "i-1", "1,2", "seed*99999999999999999999", "hash(seed)"] {
        assert!(seeds(rule).is_err(), "{rule}");
    }
}
