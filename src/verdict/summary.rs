//! The sentence that follows the verdict, and the list of what the verdict does not cover.

use std::collections::BTreeSet;

use super::{Facts, Verdict};
use crate::frames::FrameSet;
use crate::probe::Seeds;
use crate::stats;
use crate::trace::{Fate, Role, Seeder, Site, Source, WHY_NO_AGENT};

/// The option that clears a program or a library, as a shell would take it.
pub fn trust_option(name: &str) -> String {
    let quoted = shlex::try_quote(name).unwrap_or_default();
    format!("--trust{}{quoted}", if name.starts_with('-') { '=' } else { ' ' })
}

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
            Verdict::Deterministic if self.random_weights.is_some() => {
                format!("{same}, and the only draws that reach the output are random weights")
            }
            Verdict::Deterministic if self.draws_noise() => {
                format!("{same}, and none of the noise that is drawn reaches the output")
            }
            Verdict::Deterministic => format!("{same}, and no noise is drawn"),
            Verdict::SeedSensitive if self.is_injected => format!(
                "it repeats only once it is seeded, as `--inject-seed` did; {}",
                self.seeding_to_add()
            ),
            Verdict::SeedSensitive if self.between_seeds.is_empty() => {
                format!("{same} by chance: other values of the seeded draws move {frames}")
            }
            Verdict::SeedSensitive => {
                let changed = self.between_seeds.among(self.frames);
                format!("seed {a} repeats, and seed {b} changes {changed}")
            }
            Verdict::Inconclusive => match self.doubts.first() {
                Some(doubt) => doubt.clone(),
                None if !self.first.trace.is_watched() && !self.sees_all() => format!(
                    "{same}, and the program cannot be watched, so it may be deterministic or may ignore its seed{}",
                    self.how_to_trust()
                ),
                None if !self.unproved().is_empty() => format!(
                    "{same}, but there may be noise from what cannot be watched: {}{}",
                    Vec::from_iter(self.unseen.keys().cloned()).join(", "),
                    self.how_to_trust()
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
        let (frames, files) = (ignored.among(self.frames), self.files_without_seed());
        if ignored.is_empty() {
            format!(
                "seeds {} and {} give the same output, but there is noise in {}",
                self.seeds.0,
                self.seeds.1,
                files.join(" and ")
            )
        } else if !(ignored & &self.with_unseeded).is_empty() {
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

    fn how_to_trust(&self) -> String {
        let names: BTreeSet<_> = self.unseen.values().flatten().collect();
        let options: Vec<_> = names.into_iter().map(|name| trust_option(name)).collect();
        match options.len() {
            0 => String::new(),
            1 => format!("; if it adds no noise, pass `{}`", options[0]),
            _ => format!("; if they add no noise, pass `{}`", options.join(" ")),
        }
    }

    /// The first draw that the injected seed reached, and the calls that would do the same seeding.
    pub fn injection(&self) -> Option<(Option<&Site>, Vec<&'static str>)> {
        let trace = &self.first.trace;
        let is_injected = |it: &&Source| {
            it.role != Role::Setup
                && !it.had(Fate::Replaced)
                && trace.stream_of(it).by == Some(Seeder::Harness)
        };
        let sources: Vec<_> = trace.sources.iter().filter(is_injected).collect();
        let sites = &trace.chain_of(sources.first()?).sites;
        let libraries = [
            ("python", "random.seed"),
            ("numpy", "numpy.random.seed"),
            ("torch", "torch.manual_seed"),
        ];
        let drew = |library| sources.iter().any(|it| trace.stream_of(it).name.starts_with(library));
        let calls = libraries.into_iter().filter(|it| drew(it.0)).map(|it| it.1);
        Some((sites.iter().find(|site| !site.library).or(sites.first()), calls.collect()))
    }

    fn seeding_to_add(&self) -> String {
        let Some((site, calls)) = self.injection() else {
            return "seed the global generators at its start".to_owned();
        };
        let calls: Vec<_> = calls.iter().map(|call| format!("`{call}(seed)`")).collect();
        let place = site.map_or("its first draw".to_owned(), Site::to_string);
        format!("add {} before {place}", calls.join(" and "))
    }

    pub fn draws_noise(&self) -> bool {
        self.references.iter().any(|trace| trace.noise().next().is_some())
    }

    fn has_injected_ranks(&self) -> bool {
        self.is_injected && self.first.trace.ranks.values().any(|&rank| rank > 0)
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
        let unseen = self.unseen.keys().map(|what| format!("any draws by {what}"));
        let unwatched = (!self.first.trace.is_watched())
            .then(|| format!("any draws, as no recorder started ({WHY_NO_AGENT})"));
        let ranks = self.has_injected_ranks().then(|| {
            "whether ranks draw alike or apart, as `--inject-seed` gave each the same seed"
                .to_owned()
        });
        let unobserved =
            unwatched.into_iter().chain(unseen).chain(unobserved).chain(ranks).chain(self.luck());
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
