//! What each verdict and each finding means, for `seedprobe explain`.

use itertools::Itertools;

use super::text::{BOLD, paragraphs, table};
use crate::base::{Error, Result, unknown};
use crate::judge::{Code, CompareCode, Verdict};

/// The width that an explanation is wrapped to.
const WIDTH: usize = 80;

/// The explanation of one verdict or finding, or without a name a table of them all.
pub fn explain(wanted: Option<&str>) -> Result<String> {
    let verdicts = Verdict::all().map(|it| (it.name(), meaning(it)));
    let codes = Code::all().map(|it| (it.name(), (it.rule().summary, it.rule().explanation)));
    let codes = codes.chain(CompareCode::all().map(|it| (it.name(), it.meaning()))).unique();
    let Some(wanted) = wanted else {
        let row = |(name, (summary, _)): (&str, _)| [name, summary].map(String::from);
        let verdicts = table(["verdict", "meaning"], verdicts.map(row));
        return Ok(paragraphs(&[&verdicts, &table(["finding", "meaning"], codes.map(row))]));
    };
    let Some((name, (summary, text))) = verdicts.chain(codes).find(|it| it.0 == wanted) else {
        let names = [Verdict::names(), Code::names(), CompareCode::names()].concat();
        return Err(Error::Input(unknown("verdict or finding", wanted, &names)));
    };
    // An option must not be cut at its hyphen.
    let layout = textwrap::Options::new(WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
    Ok(format!("{BOLD}{name}{BOLD:#}: {summary}\n\n{}\n", textwrap::fill(text, layout)))
}

/// In a line, and at length.
fn meaning(verdict: Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Deterministic => (
            "the frames repeat, and move with neither the seed nor any draw",
            "Either the renderer draws nothing, or its draws were given other values and no \
             frame changed. Equal hashes under two seeds are then what is to be expected. \
             Random weights that never change get the note `random-weights`.\n\n\
             Noise that is stored in the model or in an input file is data, and is not seen.",
        ),
        Verdict::SeedSensitive => (
            "the frames repeat, and move with the seed",
            "One seed gives the same frames in separate processes, and another seed gives \
             others. Frames that hold no noise at all, such as a conditioning image, may stay \
             as they are.\n\n\
             If two seeds agree on a choice by luck, the verdict rests on giving the seeded \
             draws other values.",
        ),
        Verdict::Inconclusive => (
            "the evidence cannot carry a verdict",
            "Nothing was found to be wrong, and a pass could not be proved: the output was \
             blank, a render skipped its draws, a program or library that cannot be watched was \
             used, or the record is damaged. The report says which, and how to get the missing evidence.",
        ),
        Verdict::Nondeterministic => (
            "the frames differ with every draw pinned",
            "Two renders drew the same numbers and gave different frames, so no seed can make \
             them repeat. The report still says whether the seed's effect stands above that \
             noise. See `kernel-nondeterminism`.",
        ),
        Verdict::SeedLeaky => (
            "the frames move with the seed, and also with an unseeded draw",
            "Part of the noise follows the seed and part does not, so one seed gives different \
             frames from run to run. See `unseeded-draw` and `train-mode`.",
        ),
        Verdict::SeedIgnored => (
            "a frame moves with some draw, but not with the seed",
            "The frame holds noise, since it changes when a draw is given other values, and \
             the seed has no say in that noise. If the noise is fixed, every seed gives the \
             same hashes, which looks like determinism. See `never-applied`, `overwritten` \
             and `wrong-generator`.",
        ),
    }
}
