//! The sentence that follows the verdict, and the list of what the verdict does not cover.

use super::{Facts, Verdict};
use crate::frames::FrameSet;
use crate::probe::Seeds;
use crate::stats;
use crate::trace::WHY_NO_AGENT;

impl Facts<'_> {
    pub fn summary(&self) -> String {
        let Seeds(a, b) = self.seeds;
        let verdict = self.verdict();
        let own = self.frames_that_are(verdict);
        let frames = own.among(self.frames);
        let same = match self.frames {
            1 => format!("seeds {a} and {b} give the same frame"),
            count => format!("seeds {a} and {b} give the same {count} frames"),
        };
        match verdict {
            Verdict::Deterministic if self.draws_noise() => {
                format!("{same}, and none of the noise that is drawn reaches the output")
            }
            Verdict::Deterministic => format!("{same}, and no noise is drawn"),
            Verdict::SeedSensitive if self.between_seeds.is_empty() => {
                format!("{same} by chance: other values of the seeded draws move {frames}")
            }
            Verdict::SeedSensitive => {
                let changed = self.between_seeds.among(self.frames);
                format!("seed {a} repeats, and seed {b} changes {changed}")
            }
            Verdict::Inconclusive => match self.doubts.first() {
                Some(doubt) => doubt.clone(),
                None if !self.first.trace.is_watched() => format!(
                    "{same}, and the program cannot be watched, so it may be deterministic or may ignore its seed"
                ),
                None if !self.unproved().is_empty() => format!(
                    "{same}, but there may be noise from what cannot be watched: {}",
                    Vec::from_iter(self.unseen.iter().cloned()).join(", ")
                ),
                None if self.blind_spots.is_empty() => {
                    format!("there is only NaN or infinity in {frames}; mend that first")
                }
                None => format!(
                    "the seed does not move {frames}, and {} advanced unobserved, so there may be \
                     noise in the output; make those draws with the generator's own functions",
                    Vec::from_iter(self.blind_spots.iter().cloned()).join(" and ")
                ),
            },
            Verdict::Nondeterministic => {
                let seed = match (self.has_seed(), (&own & &self.with_seed).is_empty()) {
                    (false, _) => "",
                    (true, true) => "; the seed does no more than that",
                    (true, false) => "; the seed's effect stands above that",
                };
                if self.sees_all() || self.outputs < 2 {
                    return format!("the same draws give different values in {frames}{seed}");
                }
                format!(
                    "seed {a} gives {} different outputs in {} renders{seed}",
                    self.outputs, self.renders
                )
            }
            Verdict::SeedLeaky => format!("the seed changes {frames}, and so does unseeded noise"),
            Verdict::SeedIgnored => self.ignored(&own, &same),
        }
    }

    fn ignored(&self, ignored: &FrameSet, same: &str) -> String {
        let frames = ignored.among(self.frames);
        if !(ignored & &self.with_unseeded).is_empty() {
            format!(
                "unseeded noise changes {frames} from run to run, and the seed changes nothing there"
            )
        } else if self.between_seeds.is_empty() && self.with_unseeded.is_empty() {
            let frames = if ignored.len() == self.frames { "the output" } else { &frames };
            format!("{same}, but there is noise in {frames}")
        } else {
            format!("there is noise in {frames} that the seed never reaches")
        }
    }

    pub fn draws_noise(&self) -> bool {
        self.references.iter().any(|trace| trace.noise().next().is_some())
    }

    /// What equal renders do not prove, where they are much of the evidence or were asked for.
    fn luck(&self) -> Option<String> {
        let rate = stats::could_still_differ(self.renders);
        (self.outputs == 1 && (self.renders > 2 || !self.sees_all())).then(|| format!(
            "a change in only some renders: after {} equal ones, up to {:.0}% could still differ \
                 (at 95% confidence; raise --repeats)",
            self.renders, stats::as_percent(rate)
        ))
    }

    pub fn not_tested(&self) -> Vec<String> {
        let mut all = Vec::new();
        let unobserved =
            self.blind_spots.iter().map(|name| format!("unobserved draws from {name}"));
        let located = self.located.as_ref().map(|_| {
            "the ops within compiled code: `--locate` is slow, and turns compilation off".to_owned()
        });
        let always = "noise stored in a file, a rare race, a branch that these inputs do not take";
        let unseen = self.unseen.iter().map(|what| format!("any draws by {what}"));
        let unwatched = (!self.first.trace.is_watched())
            .then(|| format!("any draws, as no recorder started ({WHY_NO_AGENT})"));
        let unobserved = unwatched.into_iter().chain(unseen).chain(unobserved).chain(self.luck());
        for item in unobserved
            .chain(self.untested.iter().cloned())
            .chain(located)
            .chain([always.to_owned()])
        {
            if !all.contains(&item) {
                all.push(item);
            }
        }
        all
    }
}
