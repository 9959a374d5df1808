//! What a baseline keeps of the renderer's inputs: its command, and the files that it read.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use rayon::prelude::*;

use crate::base::secrets::{self, HIDDEN};
use crate::base::{base_name, one_line};
use crate::judge::Named;
use crate::target::{Pattern, Renderer, Target};
use crate::trace::Trace;
use crate::trial::hash_file;

/// How many hexadecimal digits stand for a file, and for a word that may be private.
const DIGITS_OF_A_FILE: usize = 16;
const DIGITS_OF_A_WORD: usize = 6;

/// Each option of a command and of its server, with the words that follow it.
pub fn command_options(target: &Target) -> Option<Named> {
    options_after(target, secrets::hide)
}

/// Gives a stored `command` the digests that are made today, where it has those of words with their
/// secrets in them.
pub fn hide_stored_options(command: &mut Named, target: &Target) {
    let whole = options_after(target, |word| word.into()).unwrap_or_default();
    for (name, hidden) in command_options(target).unwrap_or_default() {
        if command.contains_key(&name) && command.get(&name) == whole.get(&name) {
            command.insert(name, hidden);
        }
    }
}

fn options_after(target: &Target, hide: fn(&str) -> Cow<str>) -> Option<Named> {
    let (line, mut options) = (target.command()?, Named::new());
    let server = target.server.iter().map(|it| ("server's ", &it.arguments));
    for (whose, words) in server.chain([("", &line.arguments)]) {
        let mut name = format!("{whose}arguments");
        for word in Pattern::texts(words).iter().map(|word| hide(word)) {
            let (head, rest) = word.split_once('=').unwrap_or((&word, ""));
            let value = if is_option(head) {
                name = format!("{whose}{head}");
                rest
            } else {
                &word
            };
            let known = options.entry(name.clone()).or_default();
            *known = format!("{known} {}", shown_word(value, &target.folder)).trim().to_owned();
        }
    }
    options.values_mut().filter(|it| it.is_empty()).for_each(|it| *it = "given".to_owned());
    options.extend(
        line.template.iter().map(|it| ("{template}".to_owned(), digest(&hide(&it.1.to_string())))),
    );
    Some(options)
}

fn is_option(word: &str) -> bool {
    let name = word.trim_start_matches('-');
    name != word
        && name.starts_with(char::is_alphabetic)
        && name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it))
}

/// A baseline is shared, so it shows a word only if that is a number, a placeholder or a file's name.
/// A path that starts at the root differs between machines, and counts by its last part.
fn shown_word(word: &str, folder: &Path) -> String {
    let is_placeholder =
        word.starts_with('{') && word.ends_with('}') && word.len() <= "{template}".len();
    let name = base_name(Path::new(word));
    if word.is_empty() || word.parse::<f64>().is_ok() || is_placeholder || word == HIDDEN {
        word.to_owned()
    } else if folder.join(word).try_exists().unwrap_or(false) {
        one_line(&name)
    } else {
        digest(if word.starts_with('/') { &name } else { word })
    }
}

fn digest(text: &str) -> String {
    format!("#{:.DIGITS_OF_A_WORD$}", blake3::hash(text.as_bytes()).to_hex())
}

/// The hash of each file that the renders read, and that was there before the run `began`.
pub fn input_files<'a>(
    target: &'a Target,
    traces: impl Iterator<Item = &'a Trace>,
    began: SystemTime,
) -> Named {
    let model = match &target.renderer {
        Renderer::TorchScript(file) => Some(file),
        Renderer::Workflow(workflow) => workflow.file(),
        Renderer::Python(entry) => entry.file.as_ref().filter(|_| entry.loader == "export"),
        _ => None,
    };
    let read = traces.flat_map(|trace| &trace.reads).map(|read| &read.path);
    let paths =
        model.into_iter().chain(read).map(|it| target.folder.join(it)).unique().collect_vec();
    let hash = |path: &PathBuf| {
        let name = base_name(path).to_lowercase();
        let may_be_secret =
            name.starts_with('.') || ["token", "stored_tokens", "credentials"].contains(&&*name);
        let is_cache =
            path.iter().any(|part| part.as_encoded_bytes().starts_with(b"torchinductor_"));
        let found = path
            .metadata()
            .ok()
            .filter(|it| it.is_file() && it.len() > 0 && !may_be_secret && !is_cache)?;
        found.modified().ok().filter(|&it| it < began)?;
        let hash = format!("{:.DIGITS_OF_A_FILE$}", hash_file(path).ok()?.to_hex());
        Some((portable_name(path, &target.folder), hash))
    };
    let hashes: Vec<_> = paths.par_iter().filter_map(hash).collect();
    let by_name = hashes.into_iter().into_group_map().into_iter();
    by_name.map(|(name, hashes)| (name, hashes.into_iter().sorted().dedup().join(" "))).collect()
}

/// The path within the renderer's folder. Of any other file it is the name, with the folder's too
/// where a pipeline's parts all use that name.
fn portable_name(path: &Path, folder: &Path) -> String {
    let inside = path.strip_prefix(folder).ok();
    let inside = inside.filter(|it| !it.components().contains(&Component::ParentDir));
    let is_part = path.parent().is_some_and(|it| it.with_file_name("model_index.json").exists());
    one_line(&match (inside, path.parent()) {
        (Some(inside), _) => inside.display().to_string(),
        (_, Some(parent)) if is_part => format!("{}/{}", base_name(parent), base_name(path)),
        _ => base_name(path),
    })
}
