//! The probe file that `init` writes. Its comments say what each part rests on.

use std::path::PathBuf;

use itertools::Itertools;

use crate::base::{counted, listed, one_line, shown_path};
use crate::experiment::{Draft, OutputPlace, SeedPlace, Seeding};
use crate::target::Pattern;

const WIDTH: usize = 100;

/// The text of the file.
pub fn probe_file(draft: &Draft) -> String {
    let comment = |text: String| {
        let options = textwrap::Options::new(WIDTH).initial_indent("# ").subsequent_indent("# ");
        textwrap::fill(&one_line(&text), options.break_words(false))
    };
    let list = |words: &[String]| toml::Value::from(words.to_vec()).to_string();
    let mut lines = vec![
        "version = 1".to_owned(),
        String::new(),
        comment(seed_in_words(&draft.seed)),
        comment(output_in_words(&draft.output)),
        format!("command = {}", list(&draft.command)),
    ];
    match &draft.output {
        OutputPlace::Arguments { .. } => {}
        OutputPlace::Globs { globs, .. } => lines.push(format!("output = {}", list(globs))),
        OutputPlace::Unclear(files) => {
            let names = files.iter().map(|it| Pattern::escape(&shown_path(it))).collect_vec();
            lines.push(format!("# output = {}\n# stdout = true", one_line(&list(&names))));
        }
        OutputPlace::NoFiles => lines.push("stdout = true".to_owned()),
    }
    if matches!(draft.seed, SeedPlace::Unseeded) {
        lines.push("inject_seed = true".to_owned());
    }
    lines.push("\n# To pass on one verdict only:\n# expect = \"seed-sensitive\"\n".to_owned());
    lines.join("\n")
}

pub fn seed_in_words(seed: &SeedPlace) -> String {
    let seeded = |it: &Seeding| {
        let site = it.site.iter().map(|site| format!(" at {site}")).join("");
        format!("{} was seeded with {}{site}", it.generator, it.seed)
    };
    match seed {
        SeedPlace::Argument { name, seeding, rivals } if rivals.is_empty() => {
            format!("The seed is {name}: {}.", seeded(seeding))
        }
        SeedPlace::Argument { name, seeding, rivals } => format!(
            "The seed may be {name}: {}. But {} seeded a generator too, or has the same value; move \
             {{seed}} if this is wrong.",
            seeded(seeding),
            rivals.join(" or ")
        ),
        SeedPlace::Unsure { names, seeding } => format!(
            "It is not known which argument is the seed: {}, and {} {} that value, perhaps by \
             chance. Put {{seed}} in the right one, or delete this file and run `init` again with a \
             seed that no other number equals, such as 4217.",
            seeded(seeding),
            names.join(" and "),
            if names.len() == 1 { "has" } else { "have" }
        ),
        SeedPlace::NamedOnly { name } => format!(
            "The seed is taken to be {name}, by its name alone: no generator was seen to get its value."
        ),
        SeedPlace::Elsewhere { seeding, file: Some(file) } => format!(
            "No argument is the seed: {}, which is in {}. Copy that file with {{seed}} for the number, \
             name the copy as `template`, and put {{template}} in the command.",
            seeded(seeding),
            shown_path(file)
        ),
        SeedPlace::Elsewhere { seeding, file: None } => format!(
            "No argument is the seed: {}. If that is an option's default, add the option with {{seed}} as \
             its value.",
            seeded(seeding)
        ),
        SeedPlace::Unseeded => {
            "The run seeded no generator, so the probe seeds the global ones. If the \
            program has an option for its seed, add that with {seed}, and drop `inject_seed`."
                .to_owned()
        }
        SeedPlace::Unwatched => {
            "The program cannot be watched, and no argument is called a seed. Put \
            {seed} where it takes one."
                .to_owned()
        }
    }
}

pub fn output_in_words(output: &OutputPlace) -> String {
    let wrote = |files: &[PathBuf]| {
        format!(
            "{} ({})",
            counted(files.len(), "file"),
            listed(files.iter().map(|it| shown_path(it)), 2)
        )
    };
    match output {
        OutputPlace::Arguments { names, files } => {
            format!(
                "The output goes to {}: the run wrote {} there.",
                names.join(" and "),
                wrote(files)
            )
        }
        OutputPlace::Globs { files, .. } => {
            format!("The program chooses where its output goes: the run wrote {}.", wrote(files))
        }
        OutputPlace::Unclear(files) => format!(
            "The run wrote no picture, video, sound or tensor, but {}. If its result is text in a \
             file, name that in `output`; if it is what it prints, set `stdout`.",
            wrote(files)
        ),
        OutputPlace::NoFiles => {
            "The run wrote no picture, video, sound or tensor that could be found, \
            so the probe takes what it prints. If it writes files, name them in `output`."
                .to_owned()
        }
    }
}
