//! What became of each setting, and of each set of them that was run.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::experiment::{FlagSearch, FlagTrials};
use crate::facts::Scope;
use crate::judge::{Finding, FlagStatus, Level};
use crate::protocol::{Flag, Flags, Site};
use crate::report::diagnostic::Diagnostic;
use crate::stats::Estimate;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SettingRow {
    pub name: Flag,
    pub status: FlagStatus,
    pub reason: Option<String>,
    /// Its runs with no other setting but those that it depends on.
    #[serde(flatten)]
    pub tried: Tried,
    /// For each place where the program undoes it, the lines that lead there, innermost first.
    pub set_back: Vec<Vec<Site>>,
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
    pub fn of(trials: &FlagTrials, flags: Flags) -> Self {
        let mut runs = trials.runs(flags);
        runs.extend(flags.is_empty().then_some(trials.first));
        Self {
            settings: flags.iter().collect(),
            runs: runs.len(),
            distinct_outputs: runs.iter().map(|run| run.paired_hashes()).unique().count(),
            slowdown: trials.slowdown(flags).filter(|_| !flags.is_empty()),
        }
    }
}

impl SettingRow {
    pub fn all(search: &FlagSearch) -> Vec<Self> {
        let trials = &search.trials;
        let setting = |&(name, scope): &(Flag, Scope)| {
            let own = trials.with_needs(name);
            let broken = trials.runs(own).into_iter().find(|run| trials.is_broken(run));
            let status = FlagStatus::of(name, scope, broken.is_some(), &search.answer);
            let reason = match (scope, broken.filter(|_| status == FlagStatus::Breaks)) {
                (Scope::NotApplicable(why), _) => Some(why.to_owned()),
                (Scope::Unused(why), _) if status == FlagStatus::NotApplicable => {
                    Some(why.to_owned())
                }
                (_, Some(run)) if run.frames.is_empty() => {
                    Some(format!("run {} fails", run.number))
                }
                (_, broken) => broken.map(|_| "the output turns to NaN".to_owned()),
            };
            let mut set_back = Vec::new();
            for trace in trials.evidence.trials().iter().map(|trial| &trial.trace) {
                for (_, chain) in trace.resets.iter().filter(|reset| reset.0 == name) {
                    let chain = chain.and_then(|id| trace.chain(id));
                    let sites = chain.map(|chain| chain.sites.clone()).unwrap_or_default();
                    if set_back.iter().all(|known: &Vec<_>| known.first() != sites.first()) {
                        set_back.push(sites);
                    }
                }
            }
            Self { name, status, reason, tried: Tried::of(trials, own), set_back }
        };
        search.scopes.iter().map(setting).collect()
    }

    /// One for each line that sets it back.
    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.set_back.iter().map(|sites| {
            let level = self.status.set_back_level();
            let help = match level {
                Level::Note => "remove it before you rely on this setting",
                _ => "remove it, or it will undo the lines to paste",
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
