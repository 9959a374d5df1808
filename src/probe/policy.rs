//! What counts as a pass: the expected answer, and findings that are waived or denied.

use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::settings::CheckSettings;
use crate::error::{Error, Exit, Result};
use crate::trace::Site;
use crate::verdict::{Code, Finding, HELPERS_DRAW, Level, Verdict};

/// `CODE`, or `CODE@FILE:LINE`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Waiver {
    code: Code,
    /// The end of a path, and a line.
    place: Option<(PathBuf, u32)>,
}

impl FromStr for Waiver {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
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
    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

impl Waiver {
    fn covers(&self, finding: &Finding) -> bool {
        let at_place = |(file, line): &(PathBuf, u32)| {
            let is_here = |site: &Site| site.line == *line && Path::new(&site.file).ends_with(file);
            let helper =
                finding.related.iter().filter(|it| it.label == HELPERS_DRAW).map(|it| &it.site);
            finding.site.iter().chain(&finding.called_from).chain(helper).any(is_here)
        };
        self.code == finding.code && self.place.as_ref().is_none_or(at_place)
    }
}

#[derive(Debug)]
pub struct Policy {
    pub expect: Option<Verdict>,
    findings: Option<Vec<Code>>,
    allow: Vec<Waiver>,
    deny: Vec<Code>,
}

#[derive(Debug)]
pub struct Ruling {
    pub findings: Vec<Finding>,
    pub allowed: Vec<Finding>,
    /// How the result falls short of the expectation.
    pub unmet: Vec<String>,
    pub exit: Exit,
}

impl Policy {
    pub fn new(settings: CheckSettings) -> Result<Self> {
        let CheckSettings { expect, findings, allow, deny, .. } = settings;
        if findings.is_some() && expect.is_none() {
            return Err(Error::Input("`findings` needs `expect`; add the verdict".into()));
        }
        if let Some(both) = allow.iter().find(|it| it.place.is_none() && deny.contains(&it.code)) {
            let code = both.code;
            return Err(Error::Input(format!("{code} is both allowed and denied; choose one")));
        }
        Ok(Self { expect, findings, allow, deny })
    }

    /// Whether the user has said what must or must not be found.
    pub fn is_explicit(&self) -> bool {
        self.expect.is_some() || !self.deny.is_empty()
    }

    pub fn rule(&self, verdict: Verdict, findings: Vec<Finding>) -> Ruling {
        let is_waived = |finding: &Finding| self.allow.iter().any(|waiver| waiver.covers(finding));
        // Waivers go first, or one for a single caller would cover all that share its line.
        let (allowed, findings) = findings.into_iter().partition(is_waived);
        let (allowed, mut findings) = (Finding::merge(allowed), Finding::merge(findings));
        for finding in findings.iter_mut().filter(|finding| self.deny.contains(&finding.code)) {
            finding.level = Level::Error;
        }
        findings.sort_by_key(|finding| finding.level);
        let mut errors: Vec<_> =
            findings.iter().filter(|it| it.level == Level::Error).map(|it| it.code).collect();
        errors.dedup();

        let unmet = self.unmet(verdict, &findings, &errors);
        let exit = match self.expect {
            Some(_) if unmet.is_empty() => Exit::Passed,
            _ if !errors.is_empty() => Exit::Failed,
            Some(_) if verdict != Verdict::Inconclusive => Exit::Failed,
            Some(Verdict::Inconclusive) => Exit::Failed,
            _ => verdict.exit(),
        };
        Ruling { findings, allowed, unmet, exit }
    }

    fn unmet(&self, verdict: Verdict, findings: &[Finding], errors: &[Code]) -> Vec<String> {
        let Some(expected) = self.expect else { return Vec::new() };
        if verdict != expected {
            return vec![format!("expected {expected}, and the verdict is {verdict}")];
        }
        let missing = self.findings.iter().flatten();
        let missing = missing.filter(|&&code| findings.iter().all(|finding| finding.code != code));
        // An expected fault comes with errors that explain it, unless the probe lists its own.
        let is_foreseen = |code: &Code| match &self.findings {
            Some(listed) => listed.contains(code),
            None => expected.exit() == Exit::Failed && !self.deny.contains(code),
        };
        let extra = errors.iter().filter(|code| !is_foreseen(code));
        let missing = missing.map(|code| format!("expected {code}, which was not found"));
        missing.chain(extra.map(|code| format!("did not expect the error {code}"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use Code::{FixedNoise, Overwritten, WrongGenerator, ZeroSeed};
    use Verdict::{Deterministic, Inconclusive, SeedIgnored, SeedSensitive};

    use super::*;

    fn finding(code: Code) -> Finding {
        let level = if code == FixedNoise { Level::Warning } else { Level::Error };
        let (file, function) = ("/app/models/vae.py".to_owned(), String::new());
        let site = Site {
            file,
            line: 12,
            column: None,
            function,
            text: None,
            library: false,
            has_generator: false,
            forwards_none: false,
        };
        Finding { site: Some(site), ..Finding::new(code, level, "") }
    }

    fn exit(settings: CheckSettings, verdict: Verdict, found: &[Code]) -> u8 {
        let findings = found.iter().copied().map(finding).collect();
        Policy::new(settings).unwrap().rule(verdict, findings).exit.code()
    }

    fn expecting(verdict: Verdict, findings: Option<&[Code]>) -> CheckSettings {
        let findings = findings.map(<[Code]>::to_vec);
        CheckSettings { expect: Some(verdict), findings, ..CheckSettings::default() }
    }

    fn allowing(waiver: &str) -> CheckSettings {
        CheckSettings { allow: vec![waiver.parse().unwrap()], ..CheckSettings::default() }
    }

    #[test]
    fn an_expected_fault_passes_and_any_other_verdict_does_not() {
        assert_eq!(exit(expecting(SeedIgnored, None), SeedIgnored, &[Overwritten]), 0);
        assert_eq!(exit(expecting(SeedSensitive, None), Deterministic, &[]), 1);
        assert_eq!(exit(expecting(SeedSensitive, None), Inconclusive, &[]), 4);
        assert_eq!(exit(expecting(Inconclusive, None), Inconclusive, &[]), 0);
    }

    #[test]
    fn expecting_a_pass_does_not_hide_an_error() {
        assert_eq!(exit(expecting(SeedSensitive, None), SeedSensitive, &[ZeroSeed]), 1);
        assert_eq!(
            exit(expecting(SeedSensitive, Some(&[ZeroSeed])), SeedSensitive, &[ZeroSeed]),
            0
        );
    }

    #[test]
    fn listed_findings_must_be_found_and_other_errors_must_not() {
        let listed = || expecting(SeedIgnored, Some(&[Overwritten]));
        assert_eq!(exit(listed(), SeedIgnored, &[Overwritten, FixedNoise]), 0);
        assert_eq!(exit(listed(), SeedIgnored, &[]), 1);
        assert_eq!(exit(listed(), SeedIgnored, &[Overwritten, WrongGenerator]), 1);
    }

    #[test]
    fn a_denied_warning_fails_whatever_is_expected() {
        for verdict in [SeedSensitive, SeedIgnored] {
            let denied = CheckSettings { deny: vec![FixedNoise], ..expecting(verdict, None) };
            assert_eq!(exit(denied, verdict, &[FixedNoise]), 1);
        }
    }

    #[test]
    fn a_waiver_covers_its_own_line_and_never_the_verdict() {
        for (waiver, code) in [
            ("zero-seed", 0),
            ("zero-seed@vae.py:12", 0),
            ("zero-seed@../models/vae.py:12", 0),
            ("zero-seed@vae.py:13", 1),
            ("zero-seed@ae.py:12", 1),
            ("call-order", 1),
        ] {
            assert_eq!(exit(allowing(waiver), SeedSensitive, &[ZeroSeed]), code, "{waiver}");
        }
        assert_eq!(exit(allowing("overwritten"), SeedIgnored, &[Overwritten]), 1);
    }
}
