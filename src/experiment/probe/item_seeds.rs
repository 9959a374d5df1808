//! The rule that gives each item of a batch its own seed, such as `seed+1000*i`.

use crate::base::Seed;

/// The seed of each of `items`. A rule with commas has a term for each.
pub fn item_seeds(rule: &str, seed: Seed, items: usize) -> Result<Vec<Seed>, String> {
    let rules: Vec<_> = rule.split(',').collect();
    if ![1, items].contains(&rules.len()) {
        return Err(format!("it lists {} seeds for {items} items", rules.len()));
    }
    let seed_of = |(item, rule): (usize, &&str)| {
        let value = evaluate(rule, seed, item)
            .ok_or("write it with `seed`, `i`, numbers, +, - and *, as in seed+1000*i")?;
        u64::try_from(value)
            .map(Seed)
            .map_err(|_| format!("it gives {value} for item {item}, which is no seed"))
    };
    rules.iter().cycle().take(items).enumerate().map(seed_of).collect()
}

/// The value of a sum of products.
fn evaluate(rule: &str, seed: Seed, item: usize) -> Option<i128> {
    let factor = |text: &str| match text.trim() {
        "seed" => Some(i128::from(seed.0)),
        "i" => item.try_into().ok(),
        number => number.parse().ok(),
    };
    let product =
        |term: &str| term.split('*').try_fold(1_i128, |so_far, it| so_far.checked_mul(factor(it)?));
    rule.replace('-', "+-1*")
        .split('+')
        .try_fold(0_i128, |sum, term| sum.checked_add(product(term)?))
}
