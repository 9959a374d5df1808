//! The seed's path: from where the numbers come, through generators and call sites, to the frames.

use serde::Serialize;

use super::super::Report;
use super::super::streams::{CallRow, StreamRow};
use super::super::terminal::times;
use super::super::text::counted;
use super::Caption;
use crate::frames::FrameSet;
use crate::trace::{Origin, Role};
use crate::verdict::Verdict;

/// The left edge and the width of each column, in a drawing that is 1,100 wide.
const COLUMNS: [[f32; 2]; 4] = [[1.0, 130.0], [200.0, 290.0], [560.0, 310.0], [949.0, 150.0]];
const ROW: f32 = 64.0;
const TOP: f32 = 56.0;
const LETTER: f32 = 7.3;
const MOST_GENERATORS: usize = 10;
const MOST_CALLS: usize = 5;

#[derive(Default, Serialize)]
pub struct Diagram {
    height: f32,
    headings: Vec<(f32, &'static str)>,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    stops: Vec<Stop>,
    left_out: usize,
}

#[derive(Serialize)]
struct Node {
    x: f32,
    /// Of its middle.
    y: f32,
    width: f32,
    class: String,
    title: Caption,
    detail: Caption,
}

#[derive(Serialize)]
struct Edge {
    path: String,
    class: String,
}

#[derive(Serialize)]
struct Stop {
    x: f32,
    y: f32,
    is_fault: bool,
    text: Caption,
}

/// A column and a height.
type Place = (usize, f32);

impl Diagram {
    pub fn of(report: &Report) -> Self {
        let mut diagram = Self::default();
        let is_shown =
            |row: &&StreamRow| row.origin == Some(Origin::Seeded) || !calls(row).is_empty();
        let mut rows: Vec<_> = report.streams.iter().filter(is_shown).collect();
        diagram.left_out = keep(&mut rows, MOST_GENERATORS, |row| row.reaches.as_ref());
        rows.sort_by_key(|row| (row.origin.is_none(), row.origin));

        // Without a generator to take it, the seed has a row of its own.
        let is_taken = rows.iter().any(|row| row.origin == Some(Origin::Seeded));
        let lines = |row: &StreamRow| calls(row).len().clamp(1, MOST_CALLS) as f32;
        let first = if is_taken { 0.0 } else { 1.0 };
        let total = first + rows.iter().map(|row| lines(row)).sum::<f32>();
        let middle = |start: f32, count: f32| TOP + (start + (count - 1.0) / 2.0) * ROW;
        let frames = (3, middle(0.0, total));
        if !is_taken {
            diagram.add_lone_seed(report, TOP, frames);
        }
        let mut start = first;
        for family in rows.chunk_by(|a, b| a.origin == b.origin) {
            let source = (0, middle(start, family.iter().map(|row| lines(row)).sum()));
            diagram.add_source(report, family[0].origin, source);
            for row in family {
                let generator = (1, middle(start, lines(row)));
                diagram.join(source, generator, &class(row.origin));
                diagram.add_generator(report, row, [generator, (2, middle(start, 1.0)), frames]);
                start += lines(row);
            }
        }
        let count = counted(report.frame_verdicts.len(), "frame");
        let class = format!("frames {}", super::tone(report.verdict.exit()));
        diagram.add(frames, &class, &count, report.verdict.name());
        diagram.height = middle(total, 1.0) - ROW / 2.0;
        let headings = ["source", "generator", "call site", "output"];
        diagram.headings = COLUMNS.iter().map(|column| column[0]).zip(headings).collect();
        diagram
    }

    fn add_lone_seed(&mut self, report: &Report, y: f32, frames: Place) {
        self.add_source(report, Some(Origin::Seeded), (0, y));
        let text = match report.watched {
            false => "the program cannot be watched",
            true if report.between_seeds.is_empty() => "no generator is given the seed",
            true => "by no draw that was seen",
        };
        if report.watched && report.between_seeds.is_empty() {
            return self.stop(report, (0, y), text);
        }
        self.add((1, y), "unknown", "out of sight", text);
        self.join((0, y), (1, y), "seeded");
        self.join(
            (1, y),
            frames,
            if report.between_seeds.is_empty() { "untested" } else { "seeded" },
        );
    }

    fn add_source(&mut self, report: &Report, origin: Option<Origin>, place: Place) {
        let seed = report.seeds[0].to_string();
        let (title, detail) = match origin {
            Some(Origin::Seeded) => ("the seed", &*seed),
            Some(Origin::Fixed) => ("a constant", "whatever seed"),
            Some(Origin::Unseeded) => ("chance", "new in each run"),
            None => ("unknown", ""),
        };
        self.add(place, &class(origin), title, detail);
    }

    fn add_generator(
        &mut self,
        report: &Report,
        row: &StreamRow,
        [own, mut site, frames]: [Place; 3],
    ) {
        let class = class(row.origin);
        let seeded = match &*row.seeded_at {
            "never" => "never seeded".to_owned(),
            place => format!("seeded {}", times(&short(place), row.count)),
        };
        self.add(own, &class, &row.generator, &seeded);
        let (mut calls, frame_count) = (calls(row), report.frame_verdicts.len());
        self.left_out += keep(&mut calls, MOST_CALLS, |call| call.reaches.as_ref());
        if calls.is_empty() {
            let why = row.replaced_at.as_ref().map(|place| format!("replaced {}", short(place)));
            self.stop(report, own, why.as_deref().unwrap_or("nothing draws from it"));
        }
        for call in calls {
            let place = call.from.as_ref().or(call.site.as_ref()).map(ToString::to_string);
            let title = format!("{}, {}", call.api, counted(call.draws, "draw"));
            let mut detail = Vec::from_iter(place.as_deref().map(short));
            let reach = call.reaches.as_ref().filter(|it| !it.is_empty() && it.len() < frame_count);
            detail.extend(reach.map(|frames| format!("moves {frames}")));
            self.add(site, &class, &title, &detail.join("; "));
            self.join(own, site, &class);
            let follows_seed = row.origin == Some(Origin::Seeded)
                && call.role == Role::Noise
                && !report.between_seeds.is_empty();
            match call.reaches.as_ref().map(FrameSet::is_empty) {
                Some(true) if row.origin == Some(Origin::Seeded) => self.stop(report, site, ""),
                Some(true) => self.add_stop(site, false, ""),
                Some(false) => self.join(site, frames, &class),
                None if follows_seed => self.join(site, frames, &class),
                None => self.join(site, frames, &format!("{class} untested")),
            }
            site.1 += ROW;
        }
    }

    fn add(&mut self, (column, y): Place, class: &str, title: &str, detail: &str) {
        let [x, width] = COLUMNS[column];
        let [title, detail] =
            [title, detail].map(|it| Caption::new(it, ((width - 20.0) / LETTER) as usize));
        self.nodes.push(Node { x, y, width, class: class.to_owned(), title, detail });
    }

    fn join(&mut self, (from, y): Place, (to, end_y): Place, class: &str) {
        let (x, end_x) = (COLUMNS[from][0] + COLUMNS[from][1], COLUMNS[to][0]);
        let bend = (x + end_x) / 2.0;
        let path = format!("M{x} {y}C{bend} {y} {bend} {end_y} {end_x} {end_y}");
        self.edges.push(Edge { path, class: class.to_owned() });
    }

    /// Where the seed goes no further, which is a fault only if some frame ignores it.
    fn stop(&mut self, report: &Report, after: Place, why: &str) {
        self.add_stop(after, report.verdict == Verdict::SeedIgnored, why);
    }

    fn add_stop(&mut self, (column, y): Place, is_fault: bool, why: &str) {
        let x = COLUMNS[column][0] + COLUMNS[column][1];
        self.stops.push(Stop { x, y, is_fault, text: Caption::new(why, 48) });
    }
}

/// A place without its folders, which the timeline and the findings give.
fn short(place: &str) -> String {
    match place.rsplit('/').next().unwrap_or(place) {
        "the harness" => "by the harness".to_owned(),
        line => format!("at {line}"),
    }
}

/// A library's own draws are shown only if they reach the frames.
fn calls(row: &StreamRow) -> Vec<&CallRow> {
    let reaches = |call: &CallRow| call.reaches.as_ref().is_some_and(|it| !it.is_empty());
    row.calls.iter().filter(|call| call.role != Role::Setup || reaches(call)).collect()
}

/// Keeps the most that fit, those that reach the frames first, and counts the others.
fn keep<T>(items: &mut Vec<&T>, most: usize, reach: fn(&T) -> Option<&FrameSet>) -> usize {
    let surplus = items.len().saturating_sub(most);
    if surplus > 0 {
        items.sort_by_key(|item| reach(item).is_none_or(FrameSet::is_empty));
        items.truncate(most);
    }
    surplus
}

pub fn class(origin: Option<Origin>) -> String {
    origin.map_or("unknown".to_owned(), |origin| origin.to_string())
}
