//! What counts as a pass: the expected answer, and findings that are waived or denied.

use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Finding, HELPERS_DRAW, Level, SAME_FIX, Verdict};
use crate::base::{Exit, Result, bail};
use crate::protocol::Site;

/// `CODE`, or `CODE@FILE:LINE`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Waiver {
    code: Code,
    /// The end of a path, and a line.
    place: Option<(PathBuf, u32)>,
}

impl FromStr for Waiver {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let Some((code, place)) = text.split_once('@') else {
            return Ok(Self { code: text.parse()?, place: None });
        };
        let place = place.rsplit_once(':').and_then(|(file, line)| {
            let is_relative_step =
                |it: &Component| matches!(it, Component::CurDir | Component::ParentDir);
            let file: PathBuf = Path::new(file).components().skip_while(is_relative_step).collect();
            Some((file, line.parse().ok()?)).filter(|(file, _)| file.file_name().is_some())
        });
        let place = place.ok_or("write the place as FILE:LINE, as in fixed-noise@vae.py:12")?;
        Ok(Self { code: code.parse()?, place: Some(place) })
    }
}

impl TryFrom<String> for Waiver {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Waiver> for String {
    fn from(Waiver { code, place }: Waiver) -> Self {
        place.map_or(code.to_string(), |(file, line)| format!("{code}@{}:{line}", file.display()))
    }
}

impl Waiver {
    /// Whether it waives `finding`: anywhere, or at its site, its helper's draw or one of `callers`.
    fn covers(&self, finding: &Finding, callers: &[Site], root: &Path) -> bool {
        let at_place = |(file, line): &(PathBuf, u32)| {
            let is_here = |site: &Site| site.line == *line && root.join(&site.file).ends_with(file);
            let helper =
                finding.related.iter().filter(|it| it.label == HELPERS_DRAW).map(|it| &it.site);
            finding
                .site
                .iter()
                .chain(callers)
                .chain(helper)
                .chain(&finding.repair.draw)
                .any(is_here)
        };
        self.code == finding.code && self.place.as_ref().is_none_or(at_place)
    }
}

/// What the user takes for a pass.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Pass only on this verdict, even if it is a fault
    #[arg(long, value_name = "VERDICT")]
    pub expect: Option<Verdict>,

    /// Only a probe file can list the findings to expect.
    #[arg(skip)]
    pub findings: Option<Vec<Code>>,

    /// The errors that an earlier ruling let pass, which do not count against the expectation.
    #[arg(skip)]
    #[serde(skip)]
    pub foreseen: Vec<Code>,

    /// Waive a finding, everywhere or at one line; may be repeated
    #[arg(long, value_name = "CODE[@FILE:LINE]")]
    pub allow: Vec<Waiver>,

    /// Make a finding an error; may be repeated
    #[arg(long, value_name = "CODE")]
    pub deny: Vec<Code>,
    /// Whether the check is that of `record`, whose baseline may be verified on another machine.
    #[arg(skip)]
    #[serde(default)]
    pub records: bool,

    /// The folder that the findings' relative paths start from.
    #[arg(skip)]
    #[serde(skip)]
    pub root: PathBuf,
}

/// A verdict and its findings, as a policy takes them.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub verdict: Verdict,
    pub expected: Option<Verdict>,
    pub findings: Vec<Finding>,
    pub allowed: Vec<Finding>,
    /// How the result falls short of the expectation.
    pub unmet: Vec<String>,
    pub exit: Exit,
}

impl Policy {
    /// The policy, unless it contradicts itself.
    pub fn validated(self) -> Result<Self> {
        if self.findings.is_some() && self.expect.is_none() {
            bail!("`findings` needs `expect`; add the verdict");
        }
        match self.deny.iter().find(|&&code| self.allows_everywhere(code)) {
            Some(code) => bail!("{code} is both allowed and denied; choose one"),
            None => Ok(self),
        }
    }

    fn allows_everywhere(&self, code: Code) -> bool {
        self.allow.iter().any(|it| it.code == code && it.place.is_none())
    }

    /// Takes from `fallback` what `self` leaves open.
    pub fn or(self, fallback: Self) -> Self {
        let same_answer = self.expect.is_none() || self.expect == fallback.expect;
        Self {
            expect: self.expect.or(fallback.expect),
            findings: fallback.findings.filter(|_| same_answer),
            foreseen: if same_answer { fallback.foreseen } else { Vec::new() },
            allow: [fallback.allow, self.allow].concat(),
            deny: [fallback.deny, self.deny].concat(),
            records: self.records || fallback.records,
            root: self.root,
        }
    }

    /// Adds to the `earlier` policy of a run that is judged again, and wins any conflict with it.
    pub fn over(self, mut earlier: Self) -> Self {
        earlier.allow.retain(|waiver| !self.deny.contains(&waiver.code));
        earlier.deny.retain(|&code| !self.allows_everywhere(code));
        self.or(earlier)
    }

    pub fn is_empty(&self) -> bool {
        self.expect.is_none() && self.deny.is_empty() && self.allow.is_empty()
    }

    /// Applies the waivers, the denials and the expectation.
    pub fn rule(&self, verdict: Verdict, mut findings: Vec<Finding>) -> Ruling {
        findings.retain(|finding| finding.code != Code::DeviceRng || self.needs_portable_noise());
        // Waivers go first, or one for a single caller would cover all that share its line.
        let (allowed, findings) =
            findings.into_iter().partition(|it| self.waives(it, &it.called_from));
        self.conclude(verdict, [findings, allowed])
    }

    /// Whether it matters that another GPU gives other noise. That is true of nearly every renderer.
    fn needs_portable_noise(&self) -> bool {
        let mut named = self.deny.iter().chain(self.findings.iter().flatten());
        self.records || named.any(|&code| code == Code::DeviceRng)
    }

    /// The ruling on a check that stopped early. It fails if the whole check is sure to, and it never
    /// passes: the missing trials could bring any finding.
    pub fn after_a_stop(&self, ruling: Ruling) -> Ruling {
        let has_failed = ruling.verdict.exit() == Exit::Failed;
        // A fault that has no line yet may turn out to be one of these.
        let may_waive_it = self
            .allow
            .iter()
            .any(|waiver| [Code::CallOrder, Code::FixedNoise].contains(&waiver.code));
        let stands = |&code: &Code| code != Code::Unfinished || !may_waive_it;
        let is_sure_to_fail = match self.expect {
            Some(expected) => has_failed && expected.exit() != Exit::Failed,
            None => has_failed || errors_of(&ruling.findings).iter().any(stands),
        };
        if is_sure_to_fail {
            return Ruling { exit: Exit::Failed, ..ruling };
        }
        let unmet =
            self.expect.map(|expected| format!("expected {expected}, and the check did not end"));
        Ruling { exit: Exit::Inconclusive, unmet: Vec::from_iter(unmet), ..ruling }
    }

    /// Applies it to a ruling whose evidence cannot be judged again.
    ///
    /// Its findings are merged, so each may stand for more callers than it lists. A waiver
    /// therefore counts only at the lines that they all share.
    pub fn amend(&self, earlier: Ruling) -> Ruling {
        let Ruling { verdict, mut findings, mut allowed, .. } = earlier;
        findings.extend(allowed.extract_if(.., |it| self.deny.contains(&it.code)));
        let is_waived =
            |finding: &mut Finding| match finding.related.iter().any(|mark| mark.label == SAME_FIX)
            {
                true => self.allows_everywhere(finding.code),
                false => self.waives(finding, finding.user_site.as_slice()),
            };
        allowed.extend(findings.extract_if(.., is_waived));
        self.conclude(verdict, [findings, allowed])
    }

    /// The policy that a ruling shows it was made under, for a run that did not store its own. None if
    /// the ruling fell short in its findings, as nothing then says which were expected.
    pub fn implied_by(ruling: &Ruling, newly_denied: &[Code]) -> Option<Self> {
        let has_the_verdict = ruling.expected == Some(ruling.verdict);
        if has_the_verdict && !ruling.unmet.is_empty() {
            return None;
        }
        let mut foreseen = errors_of(&ruling.findings);
        foreseen.retain(|code| has_the_verdict && !newly_denied.contains(code));
        Some(Self { expect: ruling.expected, foreseen, ..Self::default() })
    }

    fn waives(&self, finding: &Finding, callers: &[Site]) -> bool {
        self.allow.iter().any(|waiver| waiver.covers(finding, callers, &self.root))
    }

    /// Decides the exit code. `found` are the findings that stand, and the waived ones.
    fn conclude(&self, verdict: Verdict, found: [Vec<Finding>; 2]) -> Ruling {
        let [mut findings, allowed] = found.map(Finding::merge);
        for finding in findings.iter_mut().filter(|finding| self.deny.contains(&finding.code)) {
            finding.level = Level::Error;
        }
        findings.sort_by_key(|finding| finding.level);
        let unmet = self.unmet(verdict, &findings);
        let exit = match self.expect {
            Some(_) if unmet.is_empty() => Exit::Passed,
            _ if !errors_of(&findings).is_empty() => Exit::Failed,
            Some(_) if verdict != Verdict::Inconclusive => Exit::Failed,
            Some(Verdict::Inconclusive) => Exit::Failed,
            _ => verdict.exit(),
        };
        Ruling { verdict, expected: self.expect, findings, allowed, unmet, exit }
    }

    fn unmet(&self, verdict: Verdict, findings: &[Finding]) -> Vec<String> {
        let Some(expected) = self.expect else { return Vec::new() };
        if verdict != expected {
            return vec![format!("expected {expected}, and the verdict is {verdict}")];
        }
        let missing = self.findings.iter().flatten().copied();
        let missing = missing.filter(|&code| findings.iter().all(|finding| finding.code != code));
        // An expected fault comes with errors that explain it, unless the probe lists its own.
        let is_foreseen = |code: &Code| match &self.findings {
            _ if self.foreseen.contains(code) => true,
            Some(listed) => listed.contains(code),
            None => expected.exit() == Exit::Failed && !self.deny.contains(code),
        };
        let extra = errors_of(findings).into_iter().filter(|code| !is_foreseen(code));
        let missing = missing.map(|code| format!("expected {code}, which was not found"));
        missing.chain(extra.map(|code| format!("did not expect the error {code}"))).collect()
    }
}

fn errors_of(findings: &[Finding]) -> Vec<Code> {
    findings.iter().filter(|it| it.level == Level::Error).map(|it| it.code).dedup().collect()
}
