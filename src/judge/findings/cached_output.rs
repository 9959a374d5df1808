//! `cached-output`: the frames came from an earlier render.

use super::{Code, Facts, Finding, Level, Rule};
use crate::base::shown_path;
use crate::facts::CacheSigns;
use crate::frames::FrameSet;
use crate::protocol::Chain;

pub const RULE: Rule = Rule {
    summary: "the frames came from an earlier render",
    explanation: "A render skipped the draws that its seed made before, drew nothing and copied \
        its frames from a file, or read a file that it would fill with new noise if that were \
        missing. If another seed gets the same frames, the cache's key lacks the \
        seed. Otherwise the cache hides the seed's path, and nothing can be proved. A server whose cache ends with it is \
        started anew for each trial instead, and gets a note.\n\n\
        Put the seed in the key. To probe the renderer, empty the cache and turn it off, or point \
        it at {out}, which is new for each render.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let Some(CacheSigns { trace, read, skipped, lacks_the_seed, is_rewritten }) =
        facts.repeats.cache
    else {
        return Vec::from_iter(facts.repeats.avoided_cache.map(|draw| avoided(facts, draw)));
    };
    let (proof, help) = match (skipped, lacks_the_seed) {
        _ if is_rewritten => (
            "told that this file is missing, the renderer draws noise and would write the file again"
                .to_owned(),
            "put the seed in the cache's key, and turn the cache off for the probe",
        ),
        (None, _) => (
            "no draw moves the frames, and this file holds them or was left by an earlier render"
                .to_owned(),
            "empty the cache, and turn it off for the probe",
        ),
        (_, false) => (
            "one seed drew noise once, and gave the same frames again without it".to_owned(),
            "turn the cache off for the probe",
        ),
        (_, true) => (
            "one seed skipped the noise that another drew, and gave its frames".to_owned(),
            "put the seed in the cache's key",
        ),
    };
    let only_first = if is_rewritten {
        "draws this when the file is missing"
    } else {
        "only the first render draws this"
    };
    let (place, label) = match read {
        Some(read) => (trace.chain(read.chain), format!("reads {}", shown_path(&read.path))),
        None => (skipped, only_first.to_owned()),
    };
    let finding = Finding::new(Code::CachedOutput, Level::Error, RULE.summary).at(place, label);
    let frames = FrameSet::all(facts.frames.count);
    vec![finding.see(skipped, only_first).frames(frames).proof(proof).help(help)]
}

fn avoided(facts: &Facts, draw: &Chain) -> Finding {
    let seed = facts.seeds.0;
    Finding::new(
        Code::CachedOutput,
        Level::Note,
        "a repeat came from a cache, so each trial had a new server",
    )
    .at(draw, "draws only in the first request")
    .proof(format!("seed {seed} drew noise once, and gave the same frames again without it"))
    .help("turn the cache off for a faster probe")
}
