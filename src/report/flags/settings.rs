//! What became of each setting, and of each set of them that was run.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::experiment::flags::{Bench, Scope, Study};
use crate::report::Diagnostic;
use crate::stats::Estimate;
use crate::trace::Site;
use crate::trial::{Flag, Flags};
use crate::verdict::{Finding, Level};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub name: Flag,
    pub status: Status,
    pub reason: Option<String>,
    /// Its runs with no other setting but those that it depends on.
    #[serde(flatten)]
    pub tried: Tried,
    /// For each place where the program undoes it, the lines that lead there, innermost first.
    pub set_back: Vec<Vec<Site>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Needed,
    /// It is in another set that suffices.
    Alternative,
    NotNeeded,
    /// The output differs with it and all the others on.
    NotEnough,
    Breaks,
    AlreadyOn,
    NotApplicable,
    NotTried,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tried {
    pub settings: Vec<Flag>,
    pub runs: usize,
    pub distinct_outputs: usize,
    /// Its time over that with no setting.
    pub slowdown: Option<Estimate>,
}

impl Tried {
    pub fn of(bench: &Bench, flags: Flags) -> Self {
        let mut runs = bench.runs(flags);
        runs.extend(flags.is_empty().then_some(bench.first));
        Self {
            settings: flags.iter().collect(),
            runs: runs.len(),
            distinct_outputs: HashSet::<_>::from_iter(runs.iter().map(|run| run.hashes())).len(),
            slowdown: bench.slowdown(flags).filter(|_| !flags.is_empty()),
        }
    }
}

impl Setting {
    pub fn all(study: &Study, needed: Flags, alternatives: &[Flags]) -> Vec<Self> {
        use crate::experiment::flags::Answer::{Found, NothingSuffices};
        let bench = &study.bench;
        let setting = |&(name, scope): &(Flag, Scope)| {
            let own = bench.with_needs(name);
            let broken = bench.runs(own).into_iter().find(|run| bench.is_broken(run));
            let (status, reason) = match (scope, broken, &study.answer) {
                (Scope::NotApplicable(why), ..) => (Status::NotApplicable, Some(why.to_owned())),
                _ if needed.has(name) => (Status::Needed, None),
                _ if alternatives.iter().any(|set| set.has(name)) => (Status::Alternative, None),
                (_, Some(run), _) if run.frames.is_empty() => {
                    (Status::Breaks, Some(format!("run {} fails", run.number)))
                }
                (_, Some(_), _) => (Status::Breaks, Some("the output turns to NaN".to_owned())),
                (Scope::AlreadyOn, ..) => (Status::AlreadyOn, None),
                (.., Found { .. }) => (Status::NotNeeded, None),
                (.., NothingSuffices) => (Status::NotEnough, None),
                _ => (Status::NotTried, None),
            };
            let mut set_back = Vec::new();
            for trace in bench.evidence.trials().iter().map(|trial| &trial.trace) {
                for (_, chain) in trace.resets.iter().filter(|reset| reset.0 == name) {
                    let chain = chain.and_then(|id| trace.chain(id));
                    let sites = chain.map(|chain| chain.sites.clone()).unwrap_or_default();
                    if set_back.iter().all(|known: &Vec<_>| known.first() != sites.first()) {
                        set_back.push(sites);
                    }
                }
            }
            Self { name, status, reason, tried: Tried::of(bench, own), set_back }
        };
        study.scopes.iter().map(setting).collect()
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.set_back.iter().map(|sites| {
            let (level, help) = match self.status {
                Status::Needed => (Level::Warning, "remove it, or it will undo the lines to paste"),
                _ => (Level::Note, "remove it before you rely on this setting"),
            };
            let message = format!("the program sets {} back", self.name);
            let finding = Finding::new("set-back", level, message).help(help);
            match &sites[..] {
                [] => finding,
                sites => finding.at_sites(sites, "seedprobe overrode this in its runs"),
            }
        })
    }
}
