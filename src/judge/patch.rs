//! Decides what a patch is to mend, and whether the check of the patched renderer proves it.

use super::{Finding, Level, Ruling};

pub enum PatchRuling {
    Proved,
    /// The findings that speak against it. There are none if only the verdict does.
    Leaves(Vec<Finding>),
}

/// The errors, or with none of those the warnings. Beside an error, a warning is often meant.
pub fn worth_mending(findings: &[Finding]) -> Vec<&Finding> {
    let worst = findings.iter().map(|finding| finding.level).min().filter(|&it| it != Level::Note);
    findings.iter().filter(|finding| Some(finding.level) == worst).collect()
}

/// A patch must give a pass, and leave no warning but those that it let be, or that a library gives
/// once it has the seed.
pub fn judge_patch(unpatched: &[Finding], patched: &Ruling) -> PatchRuling {
    let targets = worth_mending(unpatched);
    let is_target = |old: &Finding| {
        !old.repair.remedies.is_empty() && targets.iter().any(|target| target.code == old.code)
    };
    let was_let_be =
        |new: &Finding| unpatched.iter().any(|old| old.code == new.code && !is_target(old));
    let is_a_librarys = |new: &Finding| {
        new.site.as_ref().is_some_and(|site| site.library)
            && targets.iter().all(|it| it.code != new.code)
    };
    let speaks_against = |new: &&Finding| match new.level {
        Level::Error => true,
        Level::Warning => !was_let_be(new) && !is_a_librarys(new),
        Level::Note => false,
    };
    let left = Vec::from_iter(patched.findings.iter().filter(speaks_against).cloned());
    if left.is_empty() && patched.verdict.passes() {
        PatchRuling::Proved
    } else {
        PatchRuling::Leaves(left)
    }
}
