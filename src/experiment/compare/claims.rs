//! Tests the seeds that a batch's files give as their own, in their names and their PNG text.
//!
//! A number counts as such a claim only if, in every item that is made alone, it is that render's seed.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use itertools::Itertools;

use super::renders::Renders;
use crate::base::{Result, Seed};
use crate::facts::{Claim, Pair, View};
use crate::frames::png_texts;
use crate::trial::Spec;

/// How far after the word `seed` its number may begin, as in `"seed": 5`.
const MOST_PUNCTUATION: usize = 4;

/// A file, and the numbers in its name and those that follow the word `seed` in its text.
struct Numbers {
    file: String,
    of: [Vec<u64>; 2],
}

pub fn find_false(renders: &mut Renders, pairs: &[Pair]) -> Result<Vec<Claim>> {
    let all = |side: fn(&Pair) -> &View| {
        pairs.iter().map(|it| numbers(renders, side(it))).collect::<Result<Option<Vec<_>>>>()
    };
    let Some((in_batch, alone)) = all(|it| &it.reference)?.zip(all(|it| &it.other)?) else {
        return Ok(Vec::new());
    };
    let mut claims: Vec<Claim> = Vec::new();
    for (kind, is_in_name) in [(1, false), (0, true)] {
        let has_seed_at = |&place: &usize| {
            alone
                .iter()
                .zip(pairs)
                .all(|(it, pair)| it.of[kind].get(place) == Some(&pair.other.trial.spec.seed.0))
        };
        let Some(place) = (0..alone[0].of[kind].len()).find(has_seed_at) else { continue };
        let is_shared = in_batch.iter().map(|it| it.of[kind].get(place)).all_equal();
        for (pair, Numbers { file, of }) in pairs.iter().zip(&in_batch) {
            let Some(seed) = of[kind].get(place).copied().map(Seed) else { continue };
            let remade = match pairs.iter().find(|it| it.other.trial.spec.seed == seed) {
                Some(known) => known.other.clone(),
                None => View::whole(&renders.get(&Spec { seed, ..pair.other.trial.spec.clone() })?),
            };
            if renders.contrast(&pair.reference, &remade)?.is_of_content() {
                claims.push(Claim { file: file.clone(), seed, is_in_name, is_shared });
            }
        }
    }
    Ok(claims)
}

/// Those of the file with the view's first frame. None for frames that were returned.
fn numbers(renders: &Renders, view: &View) -> Result<Option<Numbers>> {
    let Some(label) = view.trial.labels.get(view.places[0]) else { return Ok(None) };
    let in_name =
        label.file.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok());
    let in_text = renders.output(view)?.files()?.get(view.places[0]).map(|it| seeds_in_png(it));
    Ok(Some(Numbers {
        file: label.file.to_string(),
        of: [in_name.collect(), in_text.unwrap_or_default()],
    }))
}

fn seeds_in_png(path: &Path) -> Vec<u64> {
    let texts = File::open(path).ok().and_then(|file| png_texts(BufReader::new(file)).ok());
    let text =
        texts.into_iter().flatten().map(|(keyword, text)| format!("{keyword}: {text}")).join("\n");
    let number_at_start = |rest: &str| {
        let start = rest.find(char::is_alphanumeric).filter(|&it| it <= MOST_PUNCTUATION)?;
        rest[start..].split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    };
    text.to_lowercase().split("seed").skip(1).filter_map(number_at_start).collect()
}
