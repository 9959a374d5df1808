//! Builds trials and facts for the tests of judging. A chain's id is its line of `render.py`.

use serde_json::{Value, json};

use crate::base::Seeds;
use crate::facts::{Culprit, DrawTest, Facts};
use crate::frames::{Distance, Fingerprint, FrameHash, FrameSet};
use crate::judge::{Finding, diagnose};
use crate::protocol::Id;
use crate::trace::{Origin, Source, Trace};
use crate::trial::{Spec, Trial};

pub const VISIBLE: Distance = Distance { largest: 0.5, rms: 0.5, spread: 1.0 };
pub const FAINT: Distance = Distance { largest: 1e-6, rms: 1e-6, spread: 1.0 };

/// `event` with the fields of `more` added or replaced.
pub fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

pub fn site(line: u64) -> Value {
    json!({"file": "render.py", "line": line, "function": "render", "library": false})
}

pub fn chain(line: u64) -> Value {
    json!({"event": "chain", "id": Id(line), "role": "noise", "sites": [site(line)]})
}

/// A stream that nothing has seeded, of a generator of its own.
pub fn stream(id: u64) -> Value {
    json!({"event": "stream", "id": Id(id), "generator": id % 100, "name": format!("g{id}"), "state": Id(id)})
}

pub fn seeded_at(id: u64, line: u64) -> Value {
    with(stream(id), json!({"by": "renderer", "chain": Id(line)}))
}

/// A draw of a whole tensor, from a state that no other line starts from.
pub fn draw(stream: u64, line: u64) -> Value {
    json!({"event": "draw", "stream": Id(stream), "chain": Id(line), "op": "normal_",
        "values": 4096, "device": "cpu", "state": Id(line), "altered": false})
}

pub fn hash(number: u8) -> FrameHash {
    FrameHash(blake3::hash(&[number]))
}

pub fn fingerprint(number: u8) -> Fingerprint {
    let hash = hash(number);
    Fingerprint {
        hash,
        content: hash,
        shape: [1; 3],
        non_finite: false,
        blank: false,
        is_sound: false,
        is_text: false,
    }
}

/// A watched trial. Lines 1 to 9 are plain chains, unless `events` declares them anew.
pub fn trial<const N: usize>(events: [Value; N]) -> Trial {
    let events = (1..=9).map(chain).chain(events).chain([json!({"event": "end", "seconds": 0})]);
    let lines = String::from_iter(events.map(|event| format!("{event}\n")));
    let trace = Trace::read(lines.as_bytes()).unwrap();
    assert!(trace.is_whole(), "{lines}");
    Trial::new(1, Spec::plain(Seeds::default().0), trace, vec![fingerprint(0)], 0.0)
}

pub fn unwatched() -> Trial {
    let mut trial = trial([]);
    trial.trace = Trace::default();
    trial
}

pub fn frames<const N: usize>(numbers: [usize; N]) -> FrameSet {
    FrameSet::from_iter(numbers)
}

/// Two frames that nothing moves.
pub fn still(trial: &Trial) -> Facts<'_> {
    let mut facts = Facts::new(trial, Seeds::default());
    facts.frames.count = 2;
    facts.draws.references.push(&trial.trace);
    facts
}

/// Two frames that the seed plainly moves.
pub fn sound(trial: &Trial) -> Facts<'_> {
    let mut facts = still(trial);
    (facts.frames.with_seed, facts.frames.seed_effect) = (frames([0, 1]), VISIBLE);
    facts
}

impl<'e> Facts<'e> {
    fn sources_at(&self, line: u64) -> Vec<&'e Source> {
        self.first.trace.sources.iter().filter(|it| it.key.chain == Id(line)).collect()
    }

    pub fn origin(mut self, stream: u64, origin: Origin) -> Self {
        self.draws.origins.set(Id(stream), origin);
        self
    }

    /// With the draws at `line` shown to move no frame.
    pub fn idle(mut self, line: u64) -> Self {
        let sources = self.sources_at(line).iter().map(|it| it.key).collect();
        self.draws.tests.push(DrawTest { sources, frames: frames([]) });
        self
    }

    /// With the draws at `line` shown to move `moved`.
    pub fn guilty(mut self, line: u64, origin: Origin, moved: FrameSet) -> Self {
        let sources = self.sources_at(line);
        self.draws.origins.set(sources[0].key.stream, origin);
        *match origin {
            Origin::Fixed => &mut self.frames.with_fixed,
            _ => &mut self.frames.with_unseeded,
        } |= &moved;
        self.draws.culprits.push(Culprit {
            trace: &self.first.trace,
            sources,
            same_cause: Vec::new(),
            derived: Vec::new(),
            origin,
            frames: moved,
            files: Vec::new(),
            size: VISIBLE,
            trials: [1, 2],
            alone: true,
            pinning_mends: None,
        });
        self
    }

    pub fn edited(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Each finding as `LEVEL CODE @LINE +RELATED [FRAMES]`, without the parts that it lacks.
    pub fn found(&self) -> Vec<String> {
        let describe = |finding: &Finding| {
            let mut words = vec![format!("{:?} {}", finding.level, finding.code).to_lowercase()];
            words.extend(finding.site.iter().map(|site| format!("@{}", site.line)));
            words.extend(finding.related.iter().map(|mark| format!("+{}", mark.site.line)));
            words.extend((!finding.frames.is_empty()).then(|| format!("[{}]", finding.frames)));
            words.join(" ")
        };
        diagnose(self).iter().map(describe).collect()
    }

    /// Asserts the findings, and that each of `words` is among what they say.
    #[track_caller]
    pub fn assert(&self, findings: &[&str], words: &[&str]) {
        assert_eq!(self.found(), findings);
        let said = serde_json::to_string(&diagnose(self)).unwrap();
        for words in words {
            assert!(said.contains(words), "no `{words}` in {said}");
        }
    }
}
