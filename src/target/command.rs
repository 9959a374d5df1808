//! A renderer that is a command: how it gets the seed, and where it leaves its frames.

use std::path::{Path, PathBuf};

use clap::Args;
use globset::{Glob, GlobSet};
use itertools::Itertools;

use super::placeholder::{Pattern, Placeholder};
use super::varied::Varied;
use crate::base::{Error, OnFile, Result, bail, base_name, shown_path};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Command")]
pub struct CommandSettings {
    /// A command to probe. {seed} stands for the seed, and {out} for a new, empty folder
    #[arg(last = true)]
    pub command: Vec<String>,

    /// Seed the global generators of torch, numpy and random, for a program that takes no seed
    #[arg(long)]
    pub inject_seed: bool,

    /// Fill in a copy of this file for each render, and pass it as {template}
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,

    /// Take the frames from the files that each render writes here; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub output: Vec<String>,

    /// Leave out the files whose names or paths match; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,

    /// Take what the command prints as its output
    #[arg(long)]
    pub stdout: bool,

    /// What a comparison varies, which the template may have a placeholder for.
    #[arg(skip)]
    pub varied: Option<Varied>,
}

impl CommandSettings {
    /// One of the options that mean nothing without a command, if any is given.
    pub fn some_option(&self) -> Option<&'static str> {
        let options = [
            ("--inject-seed", self.inject_seed),
            ("--template", self.template.is_some()),
            ("--output", !self.output.is_empty()),
            ("--exclude", !self.exclude.is_empty()),
            ("--stdout", self.stdout),
        ];
        options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }
}

#[derive(Debug)]
pub struct CommandLine {
    /// The program and its script. The other arguments are never shown, as they may hold secrets.
    pub name: String,
    /// The program and its script, without their folders.
    pub short_name: String,
    pub arguments: Vec<Pattern>,
    /// The file's name, and its text.
    pub template: Option<(PathBuf, Pattern)>,
    pub inject_seed: bool,
    pub sink: Sink,
    exclude: GlobSet,
    /// The globs of `exclude`, as they were written.
    excluded: Vec<String>,
}

/// Where the frames are.
#[derive(Debug)]
pub enum Sink {
    /// In the files that match these, and that the render wrote.
    Files(Vec<Pattern>),
    Stdout,
    Nowhere,
}

impl CommandLine {
    pub fn new(folder: &Path, settings: &CommandSettings) -> Result<Self> {
        if let [word] = &settings.command[..]
            && word.contains(' ')
            && !folder.join(word).exists()
        {
            bail!("the command is one word, and no shell will split it; drop its quotes");
        }
        let template = settings.template.as_ref().map(|file| {
            let file = folder.join(file);
            let text = std::fs::read_to_string(&file).on_file("read the template", &file)?;
            let text = settings.varied.as_ref().and_then(|it| it.fill(&text)).unwrap_or(text);
            let text = Pattern::parse(&text).on_file("use the template", &file)?;
            Ok::<_, Error>((file.file_name().unwrap_or_default().into(), text))
        });
        let exclude: Result<Vec<_>, _> = settings.exclude.iter().map(|it| Glob::new(it)).collect();
        let exclude = exclude.and_then(GlobSet::new);
        let mut line = Self {
            name: program_name(folder, &settings.command, shown_path),
            short_name: program_name(folder, &settings.command, base_name),
            arguments: Pattern::parse_all(&settings.command[1..])?,
            template: template.transpose()?,
            inject_seed: settings.inject_seed,
            sink: Sink::Nowhere,
            excluded: settings.exclude.clone(),
            exclude: exclude.map_err(|cause| Error::Input(format!("`--exclude`: {cause}")))?,
        };
        let passes_template = line.arguments.iter().any(|it| it.has(Placeholder::Template));
        line.sink = match (passes_template, &line.template, &settings.output[..], settings.stdout) {
            (true, None, ..) => bail!("{{template}} needs a file; pass `--template FILE`"),
            (false, Some(_), ..) => {
                bail!("the command is never given the template; put {{template}} in it")
            }
            (.., [], true) => Sink::Stdout,
            (.., true) => bail!("give `--output` or `--stdout`, not both"),
            (.., [], false) if line.has(Placeholder::Out) => Sink::Files(vec![Pattern::out()]),
            (.., [], false) => Sink::Nowhere,
            (.., globs, false) => Sink::Files(Pattern::parse_all(globs)?),
        };
        Ok(line)
    }

    /// Whether an argument or the template has `placeholder`.
    pub fn has(&self, placeholder: Placeholder) -> bool {
        let template = self.template.iter().map(|template| &template.1);
        self.arguments.iter().chain(template).any(|pattern| pattern.has(placeholder))
    }

    /// Whether `--exclude` matches the name of a file, or any other end of its path.
    pub fn excludes(&self, file: &Path) -> bool {
        let ending = |skip| PathBuf::from_iter(file.iter().skip(skip));
        (0..file.iter().count()).any(|skip| self.exclude.is_match(ending(skip)))
    }

    /// Whether two renders at once would write to different files.
    pub fn keeps_outputs_apart(&self) -> bool {
        let Sink::Files(globs) = &self.sink else { return true };
        globs.iter().all(|glob| glob.has(Placeholder::Out))
    }

    /// The command's part of [`super::Target::identity`].
    pub fn identity(&self) -> serde_json::Value {
        let sink = match &self.sink {
            Sink::Files(globs) => Some(Pattern::texts(globs)),
            Sink::Stdout => Some(Vec::new()),
            Sink::Nowhere => None,
        };
        let template = self.template.as_ref().map(|template| template.1.to_string());
        let arguments = Pattern::texts(&self.arguments);
        serde_json::json!([arguments, template, self.inject_seed, sink, self.excluded])
    }

    pub fn has_seed(&self) -> bool {
        self.has(Placeholder::Seed) || self.inject_seed
    }

    pub fn require_seed(&self) -> Result<()> {
        if !self.has_seed() {
            bail!(
                "the command has no way to receive the seed; put {{seed}} in it or in a \
                 `--template`, or pass `--inject-seed` if it takes none. `seedprobe init -- COMMAND` \
                 finds the seed and the output for you"
            );
        }
        Ok(())
    }

    pub fn require_output(&self) -> Result<()> {
        if matches!(self.sink, Sink::Nowhere) {
            bail!(
                "seedprobe cannot tell where the frames go; put {{out}} in the command, name the \
                 files with `--output GLOB`, or pass `--stdout` if it prints its result"
            );
        }
        Ok(())
    }
}

/// The program and its script or module, with each path as `show` writes it.
pub fn program_name(folder: &Path, words: &[String], show: fn(&Path) -> String) -> String {
    let is_script = |word: &&String| {
        [".py", ".sh"].iter().any(|ending| word.ends_with(ending)) && folder.join(word).is_file()
    };
    let module = words.get(2).filter(|_| words[1] == "-m" && words[0].contains("python"));
    let script = words[1..].iter().find(is_script).map(|script| show(Path::new(script)));
    let program = Some(&*words[0]).filter(|it| folder.join(it).is_file());
    let program = program.or(words[0].split(' ').next()).map(|it| show(Path::new(it)));
    program.into_iter().chain(module.map(|it| format!("-m {it}"))).chain(script).join(" ")
}
