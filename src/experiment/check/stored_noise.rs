//! Tells a cache that was filled before the check from a true input, by hiding the file.
//!
//! The agent says that it is missing, and keeps the renderer from changing anything. A cache is a file
//! that the renderer would then fill with new noise. An input is one that it fails without, or only reads.

use std::path::Path;

use indexmap::IndexMap;

use super::control::Control;
use super::lab::Lab;
use crate::base::shown_path;
use crate::experiment::evidence::Step;
use crate::facts::{CacheSigns, Doubt, Effect, Factor, Note, Untested};
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::protocol::{Chain, FileRead};
use crate::trace::{Origin, Source};
use crate::trial::{Spec, Trial};

/// How many lines' files are hidden, one line at a time. Each costs a load.
const MOST_LINES: usize = 6;
/// The endings of the files that tensors are cached in.
const TENSOR_FILES: [&str; 8] =
    ["npy", "npz", "pt", "pth", "pkl", "pickle", "safetensors", "latent"];

/// A file that the renderer read, and was ready to do without.
struct OptionalFile<'e> {
    path: &'e Path,
    read: &'e FileRead,
    /// Whether the renderer's own code reads it, and it could hold the noise of these frames.
    is_likely_noise: bool,
}

/// Hides the optional files of a renderer that has passed. If the seed moves its frames, those are only
/// the ones that are likely to be noise.
pub fn test<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let verdict = Verdict::of(&lab.facts());
    if !verdict.passes() {
        return Ok(());
    }
    let mut files = optional_files(lab.survey);
    files.retain(|file| {
        verdict == Verdict::Deterministic || lab.design.thorough || file.is_likely_noise
    });
    files.sort_by_key(|file| !file.is_likely_noise);
    let mut by_line: IndexMap<_, Vec<_>> = IndexMap::new();
    for file in &files {
        let sites = lab.survey.trace.chain(file.read.chain).map_or(&[][..], |chain| &chain.sites);
        let line = sites.iter().find(|site| !site.library).map(|site| (&site.file, site.line));
        by_line.entry(line).or_default().push(file);
    }

    let mut unhidden = Vec::new();
    for (place, files) in by_line.values().enumerate() {
        if place >= MOST_LINES || !lab.design.can_hide_files {
            unhidden.extend(files.iter().copied());
            continue;
        }
        let hidden_files = files.iter().map(|file| file.path.to_owned()).collect();
        let trial =
            lab.render(Spec { hidden_files, may_fail: true, ..Spec::plain(lab.seeds.1) })?;
        if trial.trace.missed_files.is_empty() {
            unhidden.extend(files.iter().copied());
        } else if files.iter().any(|file| note_outcome(lab, control, trial, file)) {
            return Ok(());
        }
    }
    if let Some(file) = unhidden.first() {
        let name = shown_path(&file.read.path);
        lab.note(match verdict == Verdict::Deterministic && file.is_likely_noise {
            true => Note::Doubt(Doubt::FileMayBeACache(name)),
            false => Note::Untested(Untested::UnhiddenFile { name, others: unhidden.len() - 1 }),
        });
    }
    Ok(())
}

fn optional_files(survey: &Trial) -> Vec<OptionalFile<'_>> {
    let trace = &survey.trace;
    let files = trace.reads.iter().enumerate().filter_map(|(place, read)| {
        // A stored run has its reads relative to the working folder.
        let path = trace.optional_files.iter().find(|path| path.ends_with(&read.path))?;
        let ending = read.path.extension().unwrap_or_default();
        let site = trace.chain(read.chain).and_then(Chain::site);
        let is_likely_noise = site.is_some_and(|site| !site.library)
            && TENSOR_FILES.iter().any(|known| ending == *known)
            && survey.files.small.contains(&place);
        Some(OptionalFile { path, read, is_likely_noise })
    });
    files.collect()
}

/// Notes what `trial`, from which `file` was hidden, shows about it. Returns whether it is a cache.
fn note_outcome<'e>(
    lab: &mut Lab<'e>,
    control: &Control,
    trial: &'e Trial,
    file: &OptionalFile<'e>,
) -> bool {
    let Some(missed_at) = missed_at(trial, file.path) else { return false };
    let (trace, draws) = (&lab.survey.trace, lab.facts().draws);
    let has_idle_noise =
        draws.origins.noise(trace, Origin::Seeded).iter().any(|source| draws.is_idle(source));
    let is_new =
        |source: &&Source| source.position >= missed_at && trace.source(source.key).is_none();
    let new_noise =
        trial.trace.noise().filter(|source| !trial.trace.is_random_name(source)).find(is_new);
    let is_cache = would_write(trial, file.path) && (new_noise.is_some() || has_idle_noise);

    let moved = if is_cache { control.all_frames() } else { FrameSet::default() };
    let factors = vec![Factor::StoredNoise(file.read.path.clone())];
    lab.note(Note::Effect(Effect { moved, ..Effect::clearing(lab.survey, trial, factors) }));
    if is_cache {
        let (read, skipped) =
            (Some(file.read), new_noise.map(|source| trial.trace.chain_of(source)));
        lab.note(Note::Cache(CacheSigns {
            read,
            skipped,
            is_rewritten: true,
            ..CacheSigns::in_trace(trace)
        }));
        lab.note(Note::Doubt(Doubt::FileIsACache(shown_path(&file.read.path))));
    }
    is_cache
}

/// How many draws `trial` had made when it missed the file, if it did.
fn missed_at(trial: &Trial, path: &Path) -> Option<u64> {
    trial.trace.missed_files.iter().find(|(missed, _)| missed == path).map(|&(_, draws)| draws)
}

fn would_write(trial: &Trial, path: &Path) -> bool {
    trial.trace.withheld.iter().any(|withheld| withheld == path)
}
