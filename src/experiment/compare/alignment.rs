//! Finds which draw of one render answers to which of another, where the two may draw at other
//! lines, in other pieces, or for other numbers of items.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::facts::Item;
use crate::protocol::Site;
use crate::trace::{Draw, Trace};

/// The values of the reference that answer to one draw. A number is a place among its draws.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Whole(usize),
    /// One item's share of a draw for the whole batch.
    Row(usize),
    /// The values from `start` on, of draws that are laid end to end.
    Span {
        draws: Vec<usize>,
        start: u64,
    },
}

impl Part {
    pub fn draws(&self) -> &[usize] {
        match self {
            Self::Whole(draw) | Self::Row(draw) => std::slice::from_ref(draw),
            Self::Span { draws, .. } => draws,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Alignment {
    /// By the place of the other render's draw.
    pub parts: BTreeMap<usize, Part>,
    /// The draws that only the other render makes.
    pub added: Vec<usize>,
    /// Those that only the reference makes. For an item, they include the other items'.
    pub removed: Vec<usize>,
    /// Whether some draws could be paired in a second way.
    pub is_a_guess: bool,
}

/// What two draws may have in common, from the most telling on.
#[derive(Clone, Copy)]
enum Likeness {
    /// Threads draw in any order, so there equal values come first.
    ValuesAside,
    Chain,
    LineAndOwnLine,
    Line,
    Values,
    Function,
    Op,
}

pub struct Aligner<'a> {
    pub reference: &'a Trace,
    pub other: &'a Trace,
    pub item: Option<Item>,
    /// Where draws can be paired in two ways, take the less likely.
    pub second_guess: bool,
}

/// One way to pair a group: a part for some of the other render's draws.
type Parts = Vec<(usize, Part)>;

impl Aligner<'_> {
    /// Pairs the reference's draws `theirs` with the other render's `ours`. Groups that fit exactly
    /// come first, since a draw that one side adds must not put all later ones out of step.
    pub fn align(&self, theirs: Vec<usize>, ours: Vec<usize>) -> Alignment {
        use Likeness::*;
        let mut found = Alignment { removed: theirs, added: ours, ..Alignment::default() };
        for likeness in [ValuesAside, Chain, LineAndOwnLine, Line] {
            self.join(&mut found, likeness, Self::exact_fits);
        }
        for likeness in [Chain, LineAndOwnLine, Line] {
            self.join(&mut found, likeness, Self::fits_at_either_end);
        }
        for likeness in [Function, Op, Values] {
            self.join(&mut found, likeness, Self::exact_fits);
        }
        self.join(&mut found, Function, Self::fits_at_either_end);
        found
    }

    fn join(
        &self,
        found: &mut Alignment,
        likeness: Likeness,
        ways: fn(&Self, &[usize], &[usize]) -> Vec<Parts>,
    ) {
        let groups = |trace, draws: &[usize]| {
            let keyed = draws.iter().filter_map(|&it| Some((key(trace, it, likeness)?, it)));
            keyed.into_group_map()
        };
        let (theirs, mut taken) = (groups(self.reference, &found.removed), Vec::new());
        for (key, ours) in groups(self.other, &found.added) {
            let Some(theirs) = theirs.get(&key) else { continue };
            let mut ways = ways(self, theirs, &ours);
            ways.dedup();
            ways.sort_by_cached_key(|way| std::cmp::Reverse(self.equal_values(way)));
            found.is_a_guess |= ways.len() > 1;
            let chosen = usize::from(self.second_guess && ways.len() > 1);
            for (own, part) in ways.into_iter().nth(chosen).unwrap_or_default() {
                taken.extend(part.draws());
                found.parts.insert(own, part);
            }
        }
        taken.sort_unstable();
        found.removed.retain(|draw| taken.binary_search(draw).is_err());
        found.added.retain(|draw| !found.parts.contains_key(draw));
    }

    fn equal_values(&self, way: &Parts) -> usize {
        let is_equal = |(own, part): &&(usize, Part)| matches!(part, Part::Whole(it) if self.reference.draws[*it].noise == self.other.draws[*own].noise);
        way.iter().filter(is_equal).count()
    }

    /// The ways in which a group's draws answer to each other with none left over.
    fn exact_fits(&self, theirs: &[usize], ours: &[usize]) -> Vec<Parts> {
        let sizes = |trace: &Trace, draws: &[usize]| {
            draws.iter().map(|&it| trace.draws[it].values).collect_vec()
        };
        let (their_sizes, our_sizes) = (sizes(self.reference, theirs), sizes(self.other, ours));
        if let Some(item) = self.item {
            let shares = if theirs.len() == ours.len() {
                vec![theirs.to_vec()]
            } else {
                self.shares(theirs, item)
            };
            let fits =
                shares.iter().filter(|it| it.len() == ours.len()).map(|it| self.zip(it, ours));
            let has_our_size = |(own, part): &(usize, Part)| {
                matches!(part, Part::Row(_))
                    || self.reference.draws[part.draws()[0]].values == self.other.draws[*own].values
            };
            return fits.filter(|way| way.iter().all(has_our_size)).collect();
        }
        if their_sizes == our_sizes {
            vec![self.zip(theirs, ours)]
        } else if their_sizes.iter().sum::<u64>() == our_sizes.iter().sum::<u64>() {
            vec![spans(theirs, &their_sizes, ours, &our_sizes)]
        } else {
            Vec::new()
        }
    }

    /// Which of a batch's draws may be one item's: those of its own stream, those of its turn if
    /// the items are made one after another, or one in each step.
    fn shares(&self, theirs: &[usize], Item { number, among }: Item) -> Vec<Vec<usize>> {
        if !theirs.len().is_multiple_of(among) {
            return Vec::new();
        }
        let stream =
            |&draw: &usize| self.reference.sources[self.reference.draws[draw].source].key.stream;
        if let streams = theirs.iter().map(stream).unique().collect_vec()
            && streams.len() == among
        {
            return vec![
                theirs.iter().copied().filter(|it| stream(it) == streams[number]).collect(),
            ];
        }
        let each = theirs.len() / among;
        let in_steps = theirs.iter().copied().skip(number).step_by(among).collect();
        vec![theirs[number * each..][..each].to_vec(), in_steps]
    }

    /// One side has more steps. It may have gone on for longer, or begun sooner, as against a run
    /// that is resumed.
    fn fits_at_either_end(&self, theirs: &[usize], ours: &[usize]) -> Vec<Parts> {
        let shared = theirs.len().min(ours.len());
        let ends = (&theirs[theirs.len() - shared..], &ours[ours.len() - shared..]);
        vec![self.zip(theirs, ours), self.zip(ends.0, ends.1)]
    }

    fn zip(&self, theirs: &[usize], ours: &[usize]) -> Parts {
        let part = |(&their, &own): (&usize, &usize)| {
            let [size, our_size] =
                [&self.reference.draws[their], &self.other.draws[own]].map(|it| it.values);
            let is_for_all = self.item.is_some_and(|it| size == our_size * it.among as u64);
            (own, if is_for_all { Part::Row(their) } else { Part::Whole(their) })
        };
        theirs.iter().zip(ours).map(part).collect()
    }
}

/// Pairs draws that give equally many values in other pieces.
fn spans(theirs: &[usize], their_sizes: &[u64], ours: &[usize], our_sizes: &[u64]) -> Parts {
    let starts = |sizes: &[u64]| {
        sizes
            .iter()
            .scan(0, |total, size| Some(std::mem::replace(total, *total + size)))
            .collect_vec()
    };
    let their_starts = starts(their_sizes);
    let span = |(&own, &size, start): (&usize, &u64, u64)| {
        let first = their_starts.partition_point(|&it| it <= start) - 1;
        let end = their_starts.partition_point(|&it| it < start + size).max(first + 1);
        if end == first + 1 && their_sizes[first] == size {
            return (own, Part::Whole(theirs[first]));
        }
        (own, Part::Span { draws: theirs[first..end].to_vec(), start: start - their_starts[first] })
    };
    itertools::izip!(ours, our_sizes, starts(our_sizes)).map(span).collect()
}

/// A line, wherever its package is installed.
pub fn line_of(site: &Site) -> String {
    format!("{}:{}:{:?}", site.in_package().unwrap_or(&site.file), site.line, site.column)
}

/// The line that drew, and the user's own line that led there.
pub fn lines_of(trace: &Trace, draw: usize) -> String {
    let source = &trace.sources[trace.draws[draw].source];
    let sites = &trace.chain_of(source).sites;
    let lines = sites.first().into_iter().chain(sites.iter().find(|it| !it.library));
    format!("{} {}", source.op, lines.map(line_of).join(" "))
}

fn key(trace: &Trace, place: usize, likeness: Likeness) -> Option<String> {
    let Draw { source, noise, aside, .. } = trace.draws[place];
    let source = &trace.sources[source];
    let (op, site) = (&source.op, trace.chain_of(source).site());
    Some(match likeness {
        Likeness::ValuesAside => aside.then(|| noise.to_string())?,
        Likeness::Chain => source.key.chain.to_string(),
        Likeness::LineAndOwnLine => lines_of(trace, place),
        Likeness::Line => format!("{op} {}", line_of(site?)),
        Likeness::Values => noise.to_string(),
        Likeness::Function => format!("{op} {}", site?.function),
        Likeness::Op => format!("{op} {}", source.is_noise()),
    })
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/compare/alignment.rs"]
mod tests;
