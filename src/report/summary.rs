//! The sentence that follows the verdict, and the list of what the verdict does not cover.

use itertools::Itertools;

use super::check::InjectedSeed;
use super::gaps::{doubt_in_words, is_usual, stop_in_words, trust_option, untested_in_words};
use crate::base::Seeds;
use crate::facts::{Doubt, FactorKind, Facts, SeedFault};
use crate::frames::FrameSet;
use crate::judge::{Verdict, files_that_ignore_the_seed, files_that_leak, unproved_frames};
use crate::protocol::{Fate, Role, Seeder};
use crate::stats;
use crate::trace::{Source, WHY_NO_AGENT};

const NEVER_TESTED: &str =
    "noise stored in a file, a rare race, a branch that these inputs do not take";

/// Why the facts give their verdict, in one sentence.
pub fn verdict_in_words(facts: &Facts) -> String {
    let repeats = &facts.repeats;
    let passes = Verdict::of(facts).passes();
    let has_zero_fault =
        facts.seed_faults.iter().any(|fault| matches!(fault, SeedFault::ZeroSeed { .. }));
    let caveat = match passes {
        true if repeats.later_failure.is_some() => "; but a later call in one process fails",
        true if repeats.race.is_some() => "; but requests that run at once change each other",
        true if repeats.call_order.as_ref().is_some_and(|order| order.rerun.is_some()) => {
            "; but not once a node runs again from ComfyUI's cache"
        }
        true if repeats.call_order.is_some() && facts.is_server => {
            "; but only in a server's first request"
        }
        true if repeats.call_order.is_some() => "; but only in a first call",
        true if has_zero_fault => "; but seed 0 is taken as no seed",
        true if !facts.frames.outweighed.is_empty() => "; but fixed noise outweighs it",
        true if let Some(count) = repeats.agreed_at_once => {
            &format!("; {count} requests at once do not disturb each other")
        }
        _ => "",
    };
    match facts.stop() {
        Some(stop) => format!("{}; {}", proved_so_far(facts), stop_in_words(stop)),
        None if passes => reason(facts) + caveat + &trust_in_words(&facts.gaps.trusted),
        None => reason(facts) + caveat,
    }
}

/// The end of the first line of a pass, if that takes the user's word for something.
pub fn trust_in_words<'n>(trusted: impl IntoIterator<Item = &'n String>) -> String {
    let names = trusted.into_iter().join(" and ");
    if names.is_empty() { names } else { format!("; this rests on your trust in {names}") }
}

/// What the trials have shown, while more are still to come.
pub fn proved_so_far(facts: &Facts) -> String {
    let Facts { frames, repeats, seeds, .. } = facts;
    if Verdict::of(facts) != Verdict::Inconclusive {
        reason(facts)
    } else if repeats.outputs > 1 || frames.vary() {
        format!("seed {} does not repeat", seeds.0)
    } else if !frames.outweighed.is_empty() {
        "fixed noise outweighs the seed".to_owned()
    } else if frames.between_seeds.is_empty()
        && !facts.draws.references.is_empty()
        && facts.has_seed()
    {
        format!("seeds {} and {} agree, and it is not yet known why", seeds.0, seeds.1)
    } else if repeats.outputs == 1 {
        format!("seed {} has repeated, and that is no pass yet", seeds.0)
    } else {
        "nothing is proved yet".to_owned()
    }
}

fn reason(facts: &Facts) -> String {
    let Seeds(a, b) = facts.seeds;
    let verdict = Verdict::of(facts);
    let own = verdict.frames(facts);
    let frames = facts.name_of(&own);
    let same = match facts.frames.count {
        _ if facts.first.trace.has_no_seed_input() => {
            "no input is a seed, the output repeats".to_owned()
        }
        _ if !facts.frames.seed_only_echoed.is_empty() => {
            format!("seeds {a} and {b} differ only in what looks like the seed itself, written out")
        }
        count => format!(
            "seeds {a} and {b} give the same {}",
            outputs_in_words(count, facts.first.sounds().len())
        ),
    };
    match verdict {
        Verdict::Deterministic if !facts.gaps.trusted.is_empty() => {
            format!("{same}, and no noise that could be watched reaches the output")
        }
        Verdict::Deterministic if facts.draws.telling_weights().is_some() => {
            format!("{same}, and the only draws that reach the output are random weights")
        }
        Verdict::Deterministic if facts.draws.has_noise() => {
            format!("{same}, and none of the noise that is drawn reaches the output")
        }
        Verdict::Deterministic => format!("{same}, and no noise is drawn"),
        Verdict::SeedSensitive if facts.is_injected => {
            let advice = seeding_to_add(facts);
            format!("it repeats only once it is seeded, as `--inject-seed` did; {advice}")
        }
        Verdict::SeedSensitive if facts.frames.between_seeds.is_empty() => {
            format!("{same} by chance: other values of the seeded draws move {frames}")
        }
        Verdict::SeedSensitive => {
            let changed = facts.name_of(&facts.frames.between_seeds);
            format!("seed {a} repeats, and seed {b} changes {changed}")
        }
        Verdict::Inconclusive => match facts.gaps.doubts.first() {
            Some(Doubt::BlankOutput { .. }) if facts.first.trace.has_no_seed_input() => {
                "the output is a flat colour or NaN; give inputs that make a picture".to_owned()
            }
            Some(doubt) => doubt_in_words(doubt),
            None if !facts.gaps.seen_to_draw.is_empty() && !unproved_frames(facts).is_empty() => {
                format!(
                    "{same}; {} ran a generator that moved nothing, and may have another that cannot be \
                 watched; see whether other inputs make its noise show",
                    facts.gaps.seen_to_draw.iter().join(" and ")
                )
            }
            None if facts.first.trace.has_python_without_agent
                && !facts.first.trace.is_watched()
                && !facts.sees_all() =>
            {
                format!(
                    "{same}, and its Python could not be watched: {WHY_NO_AGENT}{}",
                    how_to_trust(facts)
                )
            }
            None if !facts.first.trace.is_watched() && !facts.sees_all() => format!(
                "{same}, and the program cannot be watched in full, so it may be deterministic or may ignore its seed{}",
                how_to_trust(facts)
            ),
            None if !unproved_frames(facts).is_empty() => format!(
                "{same}, but there may be noise from what cannot be watched: {}{}",
                facts.gaps.unseen.keys().join(", "),
                how_to_trust(facts)
            ),
            None if let Some(entry) = facts.ledger.first_open()
                && entry.factor != FactorKind::Unwatched =>
            {
                format!("no trial has cleared {}; try `--fresh`, or more `--repeats`", entry.name)
            }
            None if facts.gaps.blind_spots.is_empty() => {
                format!("there is only NaN or infinity in {frames}; mend that first")
            }
            None => format!(
                "the seed does not move {frames}, and {} advanced unobserved, so there may be \
                 noise in the output; make those draws with the generator's own functions",
                facts.gaps.blind_spots.iter().join(" and ")
            ),
        },
        Verdict::Nondeterministic if facts.frames.unsteady.is_empty() => {
            format!("what uninitialised memory holds changes {frames}")
        }
        Verdict::Nondeterministic => {
            let seed = match (facts.has_seed(), (&own & &facts.frames.with_seed).is_empty()) {
                (false, _) => "",
                (true, true) => "; the seed does no more than that",
                (true, false) => "; the seed's effect stands above that",
            };
            let (outputs, renders) = (facts.repeats.outputs, facts.repeats.renders);
            match facts.sees_all() || outputs < 2 {
                true => format!("the same draws give different values in {frames}{seed}"),
                false => {
                    format!("seed {a} gives {outputs} different outputs in {renders} renders{seed}")
                }
            }
        }
        Verdict::SeedLeaky if own.is_empty() => {
            format!(
                "the frames repeat, and unseeded noise changes {}",
                files_that_leak(facts).join(" and ")
            )
        }
        Verdict::SeedLeaky => format!("the seed changes {frames}, and so does unseeded noise"),
        Verdict::SeedIgnored => ignored(facts, &own, &same),
    }
}

/// `count` outputs, of which some are `sounds`, as words that follow "the same".
fn outputs_in_words(count: usize, sounds: usize) -> String {
    let named = |(count, noun): (usize, &str)| match count {
        0 => None,
        1 => Some(noun.to_owned()),
        _ => Some(format!("{count} {noun}s")),
    };
    [(count.saturating_sub(sounds), "frame"), (sounds, "sound")]
        .into_iter()
        .filter_map(named)
        .join(" and ")
}

/// The sentence for `seed-ignored`. `same` says that the two seeds agree.
fn ignored(facts: &Facts, ignored: &FrameSet, same: &str) -> String {
    let (frames, Seeds(a, b)) = (facts.name_of(ignored), facts.seeds);
    if ignored.is_empty() {
        let files = files_that_ignore_the_seed(facts).join(" and ");
        format!("seeds {a} and {b} give the same frames, but there is noise in {files}")
    } else if let Some(node) = facts.node_that_ignores_its_seed(ignored) {
        format!("{node} adds noise to {frames}, and its own seed changes nothing")
    } else if facts.first.trace.has_no_seed_input() && !facts.frames.with_unseeded.is_empty() {
        format!("unseeded noise changes {frames} from run to run, and there is no seed input")
    } else if !(ignored & &facts.frames.with_unseeded).is_empty() {
        format!(
            "unseeded noise changes {frames} from run to run, and the seed changes nothing there"
        )
    } else if facts.frames.seed_only_echoed.covers(ignored) {
        format!("the seed changes {frames}, but not the noise there")
    } else if facts.frames.between_seeds.is_empty() && facts.frames.with_unseeded.is_empty() {
        let frames = if ignored.len() == facts.frames.count { "the output" } else { &frames };
        format!("{same}, but there is noise in {frames}")
    } else {
        format!("there is noise in {frames} that the seed never reaches")
    }
}

fn how_to_trust(facts: &Facts) -> String {
    let options = facts.gaps.trustable().into_iter().map(|name| trust_option(name)).collect_vec();
    match options.len() {
        0 => String::new(),
        1 => format!("; if it adds no noise, pass `{}`", options[0]),
        _ => format!("; if they add no noise, pass `{}`", options.join(" ")),
    }
}

/// The first draw that the injected seed reached, and the calls that would do the same seeding.
pub fn injected_seed(facts: &Facts) -> Option<InjectedSeed> {
    let trace = &facts.first.trace;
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
        ("mlx", "mlx.core.random.seed"),
    ];
    let drew = |library| sources.iter().any(|it| trace.stream_of(it).name.starts_with(library));
    let calls = libraries.into_iter().filter(|it| drew(it.0)).map(|it| it.1.to_owned()).collect();
    let before = sites.iter().find(|site| !site.library).or(sites.first()).cloned();
    Some(InjectedSeed { calls, before })
}

fn seeding_to_add(facts: &Facts) -> String {
    let Some(InjectedSeed { calls, before }) = injected_seed(facts) else {
        return "seed the global generators at its start".to_owned();
    };
    let calls = calls.iter().map(|call| format!("`{call}(seed)`")).join(" and ");
    format!("add {calls} before {}", before.map_or("its first draw".into(), |it| it.to_string()))
}

/// How much a run of equal renders leaves open. `share` of all renders could still differ.
pub fn could_still_differ(share: f64) -> String {
    let percent = stats::as_percent(share);
    format!("up to {percent:.0}% could still differ (at 95% confidence; raise --repeats)")
}

/// What the trials left open.
pub fn not_tested(facts: &Facts) -> Vec<String> {
    let (trace, renders, mut all) = (&facts.first.trace, facts.repeats.renders, Vec::new());
    all.extend(trace.why_unwatched().map(|reason| format!("draws out of sight ({reason})")));
    for (what, name) in &facts.gaps.unseen {
        let drew = name.as_ref().is_some_and(|name| facts.gaps.seen_to_draw.contains(name));
        all.push(format!("any {}draws by {what}", if drew { "other " } else { "" }));
    }
    all.extend(facts.gaps.blind_spots.iter().map(|name| format!("unobserved draws from {name}")));
    if facts.is_injected && trace.ranks.values().any(|&rank| rank > 0) {
        let ranks = "whether ranks draw alike or apart, as `--inject-seed` gave each the same seed";
        all.push(ranks.to_owned());
    }
    // Luck is named where equal renders are much of the evidence, or were asked for.
    if facts.repeats.outputs == 1 && (renders > 2 || !facts.sees_all()) {
        let risk = could_still_differ(stats::could_still_differ(renders));
        all.push(format!("a change in only some renders: after {renders} equal ones, {risk}"));
    }
    all.extend(facts.gaps.untested.iter().map(untested_in_words));
    if facts.repeats.located.is_some() {
        let ops = "the ops within compiled code: `--locate` is slow, and turns compilation off";
        all.push(ops.to_owned());
    }
    all.push(NEVER_TESTED.to_owned());
    all.into_iter().unique().collect()
}

/// Those of [`not_tested`] that say nothing about this renderer.
pub fn usually_not_tested(facts: &Facts) -> Vec<String> {
    let usual = facts.gaps.untested.iter().filter(|untested| is_usual(untested));
    usual.map(untested_in_words).chain([NEVER_TESTED.to_owned()]).unique().collect()
}
