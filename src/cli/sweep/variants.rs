//! `--variant NAME=ARGS`: the recipes that a sweep compares.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::probe::{Target, words};
use crate::sweep::{PLAIN, Variant};

/// A recipe with one of these names takes the place of the target as it is, which has the first.
const REFERENCES: [&str; 3] = [PLAIN, "base", "baseline"];

#[derive(Clone)]
pub struct Recipe {
    name: String,
    arguments: Vec<String>,
}

impl FromStr for Recipe {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, rest) = parts.ok_or("write it as NAME=ARGS, such as ema='--ema 0.99'")?;
        let arguments = if rest.trim().is_empty() { Vec::new() } else { words(rest)? };
        Ok(Self { name: name.to_owned(), arguments })
    }
}

/// With the one that the others are compared with first.
pub fn resolve(recipes: &[Recipe], load: impl Fn() -> Result<Target>) -> Result<Vec<Variant>> {
    let mut recipes = recipes.to_vec();
    let named = recipes.iter().position(|it| REFERENCES.contains(&&*it.name));
    let reference = match named.or(recipes.iter().position(|it| it.arguments.is_empty())) {
        Some(place) => recipes.remove(place),
        None => Recipe { name: PLAIN.to_owned(), arguments: Vec::new() },
    };
    let mut variants: Vec<Variant> = Vec::new();
    for Recipe { name, arguments } in [reference].into_iter().chain(recipes) {
        if variants.iter().any(|it| it.name == name) {
            return Err(Error::Input(format!("two variants are called `{name}`; rename one")));
        }
        let target = load()?.with_arguments(&arguments);
        let target =
            target.map_err(|cause| Error::Input(format!("the variant `{name}`: {cause}")))?;
        variants.push(Variant { name, arguments, target });
    }
    Ok(variants)
}
