//! Invented renderers, and the right answer for each, which is read off its wiring.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::judge::Verdict;
use crate::trace::Origin;

/// A set of frames, one to a bit.
pub type Mask = u8;

/// The bit of a mask that stands for an output which is not decoded, where the renderer has one.
pub const FILE: Mask = 1 << 7;
pub const ALL: Mask = !FILE;

#[derive(Clone, Debug, Default)]
pub struct Wiring {
    pub frames: usize,
    pub streams: Vec<WiredStream>,
    /// Frames that show the seed in a caption, with no draw between.
    pub stamped: Mask,
    /// Frames with a kernel's noise in them.
    pub racy: Mask,
    /// That noise is one number, as a clock's is, so two renders can be close by luck.
    pub has_scalar_noise: bool,
    /// The renderer starts a program that cannot be watched, which adds fixed noise to these frames.
    pub program: Option<Mask>,
    /// The renderer goes through a set of two, whose order reaches these frames.
    pub set: Option<Mask>,
    /// It takes memory with no values in it, which reaches these frames.
    pub memory: Option<Mask>,
    pub has_file: bool,
    /// The last stream's draws are read from a file, where that is there.
    pub stored: Option<Stored>,
    /// The last stream is drawn from only if the first draw of all comes out as 1.
    pub is_gated: bool,
    pub zero: Zero,
    /// A safety checker blanks one output in this many.
    pub censors_one_in: Option<u64>,
    /// This many of the first streams begin while loading, if the seed has no part in them.
    pub loading_streams: usize,
    /// How many draws each of those makes while loading.
    pub loading_draws: usize,
    /// Whether the recorder can tell that the system seeded an unseeded stream, and not the clock.
    pub shows_entropy: bool,
    pub keeps: Option<Keeps>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    /// It was filled before the check, and would be filled again.
    Cache,
    /// Without it the renderer draws, and writes nothing.
    Approved,
}

/// What the renderer makes of seed 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Zero {
    #[default]
    ASeed,
    NoSeed,
    Becomes(u64),
}

/// What the renderer keeps from one call to the next.
#[derive(Clone, Copy, Debug)]
pub enum Keeps {
    /// These frames show the count of the calls, once that has reached `from`.
    Count { frames: Mask, from: usize },
    /// These frames are the first call's, whatever is drawn.
    Result(Mask),
    /// The last stream's draws are made in the first call alone.
    Noise,
    /// The last stream is seeded in the first call alone.
    Generator,
}

#[derive(Clone, Debug)]
pub struct WiredStream {
    /// What is mixed into the stream's seed: the seed, a constant, or the system's entropy.
    pub base: Origin,
    /// An earlier stream, whose first draw is mixed in too.
    pub parent: Option<usize>,
    /// Never empty.
    pub draws: Vec<WiredDraw>,
    /// A last draw that only seeds of this parity make.
    pub branch: Option<(u64, WiredDraw)>,
}

#[derive(Clone, Copy, Debug)]
pub struct WiredDraw {
    pub kind: Kind,
    pub reaches: Mask,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tensor,
    /// A tensor that is added faintly, as a watermark is.
    Mark,
    /// A tensor of which only a rare low value does anything, in one draw of twenty.
    Dust,
    /// A layer's parameter.
    Weights,
    /// A parameter of the renderer's own, which it applies to data or else starts from.
    Bare {
        is_applied: bool,
    },
    /// A tensor that a library makes as it is imported.
    Setup,
    /// A single value that it draws then, whose lowest 5% do something.
    SetupBlink,
    Choice(u64),
    /// A choice among this many, of which only the second does anything.
    Second(u64),
    /// Happens for the lowest or the highest 5% of values.
    Blink {
        low: bool,
    },
    /// Does something only if the draw before it is in its upper half, and it is too.
    Joint,
}

impl Kind {
    pub fn is_weights(self) -> bool {
        matches!(self, Self::Weights | Self::Bare { is_applied: true })
    }

    pub fn is_large(self) -> bool {
        use Kind::*;
        matches!(self, Tensor | Mark | Dust | Weights | Bare { .. } | Setup)
    }

    pub fn role(self) -> &'static str {
        match self {
            Self::Weights | Self::Bare { .. } => "weights",
            Self::Setup | Self::SetupBlink => "setup",
            _ => "noise",
        }
    }
}

/// What a value depends on.
#[derive(Clone, Copy, Default)]
pub struct Causes {
    pub seed: bool,
    pub fixed: bool,
    pub unseeded: bool,
}

impl Wiring {
    pub fn causes_of_stream(&self, index: usize) -> Causes {
        let stream = &self.streams[index];
        let inherited = stream.parent.map(|parent| self.causes_of_stream(parent));
        match stream.base {
            // Entropy drowns whatever is mixed with it.
            Origin::Unseeded => Causes { unseeded: true, ..Causes::default() },
            Origin::Seeded => Causes { seed: true, ..inherited.unwrap_or_default() },
            Origin::Fixed => inherited.unwrap_or(Causes { fixed: true, ..Causes::default() }),
        }
    }

    pub fn begins_while_loading(&self, index: usize) -> bool {
        let WiredStream { base, parent, .. } = self.streams[index];
        let is_ready = |parent| self.loading_draws > 0 && self.begins_while_loading(parent);
        index < self.loading_streams && base != Origin::Seeded && parent.is_none_or(is_ready)
    }

    /// What the draws that reach `target` depend on, leaving out fixed ones of a kind that is `excused`.
    pub fn causes_of(&self, target: Mask, is_excused: impl Fn(Kind) -> bool) -> Causes {
        let mut all = Causes::default();
        for (index, stream) in self.streams.iter().enumerate() {
            let causes = self.causes_of_stream(index);
            let branch = stream.branch.iter().map(|(_, draw)| (draw, true));
            for (draw, is_in_branch) in stream.draws.iter().map(|draw| (draw, false)).chain(branch)
            {
                if draw.reaches & target != 0 {
                    all.seed |= causes.seed || is_in_branch;
                    all.fixed |= causes.fixed && !causes.seed && !is_excused(draw.kind);
                    all.unseeded |= causes.unseeded;
                }
            }
        }
        all
    }

    pub fn all_frames(&self) -> Mask {
        (1 << self.frames) - 1
    }

    /// The right verdict on one frame.
    pub fn verdict_of(&self, frame: usize) -> Verdict {
        let has = |mask: Mask| mask >> frame & 1 == 1;
        let is_seeded = self.causes_of(self.all_frames(), |_| false).seed;
        let mut all =
            self.causes_of(1 << frame, |it| it.is_weights() || (it == Kind::Mark && is_seeded));
        all.unseeded |= self.set.is_some_and(has);
        match all {
            _ if has(self.racy) || self.memory.is_some_and(has) => Verdict::Nondeterministic,
            Causes { seed: true, unseeded: true, .. } => Verdict::SeedLeaky,
            Causes { seed: true, .. } => Verdict::SeedSensitive,
            Causes { fixed: false, unseeded: false, .. }
                if self.program.is_some() && !is_seeded =>
            {
                Verdict::Inconclusive
            }
            Causes { fixed: false, unseeded: false, .. } => Verdict::Deterministic,
            Causes { .. } => Verdict::SeedIgnored,
        }
    }

    /// The right verdict on the whole output.
    pub fn verdict(&self) -> Verdict {
        let of_frames = (0..self.frames).map(|frame| self.verdict_of(frame)).max().unwrap();
        let is_seeded = self.causes_of(self.all_frames(), |_| false).seed;
        let in_file =
            self.causes_of(if self.has_file { FILE } else { 0 }, |it| it.role() != "noise");
        of_frames.max(match in_file {
            Causes { unseeded: true, .. } if is_seeded => Verdict::SeedLeaky,
            Causes { unseeded: true, .. } => Verdict::SeedIgnored,
            Causes { seed: true, .. } if !is_seeded => Verdict::Inconclusive,
            Causes { fixed: true, .. } if !is_seeded => Verdict::SeedIgnored,
            _ => Verdict::Deterministic,
        })
    }
}

pub fn one_draw(base: Origin, reaches: Mask) -> WiredStream {
    of_draws(base, [(Kind::Tensor, reaches)])
}

pub fn of_draws(base: Origin, draws: impl IntoIterator<Item = (Kind, Mask)>) -> WiredStream {
    let draws = draws.into_iter().map(|(kind, reaches)| WiredDraw { kind, reaches }).collect();
    WiredStream { base, parent: None, draws, branch: None }
}

pub fn of_streams(streams: Vec<WiredStream>) -> Wiring {
    Wiring { frames: 4, streams, shows_entropy: true, ..Wiring::default() }
}

pub fn mask(usually_empty: u32) -> impl Strategy<Value = Mask> {
    prop_oneof![usually_empty => Just(0), 2 => Just(ALL), 3 => any::<Mask>()]
}

fn draw() -> impl Strategy<Value = WiredDraw> {
    let kind = prop_oneof![
        3 => Just(Kind::Tensor),
        1 => Just(Kind::Mark),
        1 => Just(Kind::Dust),
        2 => (2..5_u64).prop_map(Kind::Choice),
        2 => (3..7_u64).prop_map(Kind::Second),
        2 => any::<bool>().prop_map(|low| Kind::Blink { low }),
    ];
    (kind, mask(4)).prop_map(|(kind, reaches)| WiredDraw { kind, reaches })
}

/// One in four is a draw that is not taken for noise.
fn any_draw() -> impl Strategy<Value = WiredDraw> {
    let bare = any::<bool>().prop_map(|is_applied| Kind::Bare { is_applied });
    let kind = prop_oneof![Just(Kind::Weights), bare, Just(Kind::Setup), Just(Kind::SetupBlink)];
    let set_aside =
        (kind, mask(4)).prop_map(|(kind, reaches)| WiredDraw { kind, reaches: reaches & ALL });
    prop_oneof![3 => draw(), 1 => set_aside]
}

fn streams() -> impl Strategy<Value = Vec<WiredStream>> {
    let base = prop_oneof![3 => Just(Origin::Seeded), 2 => Just(Origin::Fixed), 1 => Just(Origin::Unseeded)];
    let parent = proptest::option::weighted(0.4, any::<prop::sample::Index>());
    let branch = proptest::option::weighted(0.15, (0..2_u64, draw()));
    vec((base, parent, vec(any_draw(), 1..4), branch), 0..6).prop_map(|streams| {
        let numbered = streams.into_iter().enumerate();
        Vec::from_iter(numbered.map(|(index, (base, parent, mut draws, mut branch))| {
            let parent = parent.filter(|_| index > 0).map(|it| it.index(index));
            for draw in draws.iter_mut().chain(branch.iter_mut().map(|it| &mut it.1)) {
                // Weights whose seed comes from noise are as much the one as the other. A rare value is
                // looked for only in unseeded draws, and a mark is a mark only if it is fixed.
                let is_odd = match draw.kind {
                    Kind::Dust => base != Origin::Unseeded,
                    Kind::Mark => base != Origin::Fixed || parent.is_some(),
                    kind => parent.is_some() && kind.role() != "noise",
                };
                if is_odd {
                    draw.kind = Kind::Tensor;
                }
            }
            // A seed that only chooses between two sets of fixed noise has no one right verdict.
            WiredStream { base, parent, draws, branch: branch.filter(|_| base != Origin::Fixed) }
        }))
    })
}

pub fn wiring() -> impl Strategy<Value = Wiring> {
    let seldom = |share| proptest::option::weighted(share, mask(8));
    let others = (seldom(0.1), seldom(0.15), seldom(0.15), proptest::bool::weighted(0.15));
    (1..=4_usize, streams(), mask(40), mask(80), others, proptest::bool::weighted(0.7)).prop_map(
        |(frames, streams, stamped, racy, (program, set, memory, has_file), shows_entropy)| {
            Wiring {
                frames,
                streams,
                stamped,
                racy,
                program,
                set,
                memory,
                has_file,
                shows_entropy,
                ..Wiring::default()
            }
        },
    )
}

pub fn with_loading() -> impl Strategy<Value = Wiring> {
    (wiring(), 0..3_usize, 0..3_usize).prop_map(|(wiring, loading_streams, loading_draws)| Wiring {
        loading_streams,
        loading_draws,
        ..wiring
    })
}

pub fn with_state() -> impl Strategy<Value = Wiring> {
    let keeps = prop_oneof![
        (mask(0), 1..5_usize).prop_map(|(frames, from)| Keeps::Count { frames, from }),
        mask(0).prop_map(Keeps::Result),
        Just(Keeps::Noise),
        Just(Keeps::Generator),
    ];
    (with_loading(), keeps).prop_map(|(mut wiring, keeps)| {
        // Behind a kept result, a small draw is tried at only some points: the manual has that limit.
        for stream in wiring.streams.iter_mut().filter(|_| matches!(keeps, Keeps::Result(_))) {
            let draws = stream.draws.iter_mut().chain(stream.branch.iter_mut().map(|it| &mut it.1));
            let is_rare = |it: &&mut WiredDraw| !it.kind.is_large() || it.kind == Kind::Dust;
            draws.filter(is_rare).for_each(|it| it.kind = Kind::Tensor);
        }
        Wiring { keeps: Some(keeps), ..wiring }
    })
}
