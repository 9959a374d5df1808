//! The seed's path: from where the numbers come, through generators and call sites, to the frames.

use minijinja::value::Serde;
use minijinja::{Value, context};

use super::tone;
use crate::base::counted;
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::protocol::Role;
use crate::report::check::Report;
use crate::report::streams::{CallRow, StreamRow};
use crate::report::text::times;
use crate::trace::Origin;

/// The left edge and the width of each column, in a drawing that is 1,100 wide.
const COLUMNS: [[f32; 2]; 4] = [[1.0, 130.0], [200.0, 290.0], [560.0, 310.0], [949.0, 150.0]];
const HEADINGS: [&str; 4] = ["source", "generator", "call site", "output"];
const ROW_HEIGHT: f32 = 64.0;
const FIRST_ROW: f32 = 56.0;
const LETTER_WIDTH: f32 = 7.3;
const MOST_LETTERS_AT_A_STOP: usize = 48;
const MOST_GENERATORS: usize = 10;
const MOST_CALLS: usize = 5;

/// A column and a height.
type Place = (usize, f32);

/// The shapes that have been drawn so far.
struct Diagram<'a> {
    report: &'a Report,
    nodes: Vec<Value>,
    edges: Vec<Value>,
    stops: Vec<Value>,
    left_out: usize,
}

pub fn of(report: &Report) -> Value {
    let is_seeded = |row: &&StreamRow| row.origin == Some(Origin::Seeded);
    let is_shown = |row: &&StreamRow| is_seeded(row) || !calls(row).is_empty();
    let mut rows: Vec<_> = report.streams.iter().filter(is_shown).collect();
    let left_out = keep(&mut rows, MOST_GENERATORS, |row| row.reaches.as_ref());
    rows.sort_by_key(|row| (row.origin.is_none(), row.origin));
    let mut diagram = Diagram { report, nodes: vec![], edges: vec![], stops: vec![], left_out };

    // Without a generator to take it, the seed has a row of its own.
    let is_taken = rows.iter().any(is_seeded);
    let lines = |row: &&StreamRow| calls(row).len().clamp(1, MOST_CALLS) as f32;
    let mut start = if is_taken { 0.0 } else { 1.0 };
    let total = start + rows.iter().map(lines).sum::<f32>();
    let middle = |start: f32, count: f32| FIRST_ROW + (start + (count - 1.0) / 2.0) * ROW_HEIGHT;
    let frames = (3, middle(0.0, total));
    if !is_taken {
        diagram.add_lone_seed(frames);
    }
    for group in rows.chunk_by(|a, b| a.origin == b.origin) {
        let source = (0, middle(start, group.iter().map(lines).sum()));
        diagram.add_source(group[0].origin, source, &group[0].origin_name());
        for row in group {
            let generator = (1, middle(start, lines(row)));
            diagram.join(source, generator, &row.origin_name());
            diagram.add_generator(row, [generator, (2, middle(start, 1.0)), frames]);
            start += lines(row);
        }
    }
    let count = counted(report.frame_verdicts.len(), "frame");
    let class = format!("frames {}", tone(report.verdict.exit()));
    diagram.add(frames, &class, &count, report.verdict.name());

    let Diagram { nodes, edges, stops, left_out, .. } = diagram;
    let headings = Serde(Vec::from_iter(COLUMNS.iter().map(|column| column[0]).zip(HEADINGS)));
    context!(height => middle(total, 1.0) - ROW_HEIGHT / 2.0, headings, nodes, edges, stops, left_out)
}

impl Diagram<'_> {
    fn add_lone_seed(&mut self, frames: Place) {
        let (seed, unseen) = ((0, FIRST_ROW), (1, FIRST_ROW));
        self.add_source(Some(Origin::Seeded), seed, "seeded");
        let moves_frames = !self.report.between_seeds.is_empty();
        let text = match self.report.watched {
            false => "the program cannot be watched",
            true if moves_frames => "by no draw that was seen",
            true => return self.stop(seed, true, "no generator is given the seed"),
        };
        self.add(unseen, "unknown", "out of sight", text);
        self.join(seed, unseen, "seeded");
        self.join(unseen, frames, if moves_frames { "seeded" } else { "untested" });
    }

    fn add_source(&mut self, origin: Option<Origin>, place: Place, class: &str) {
        let (title, detail) = match origin {
            Some(Origin::Seeded) => ("the seed", &*self.report.seeds[0].to_string()),
            Some(Origin::Fixed) => ("a constant", "whatever seed"),
            Some(Origin::Unseeded) => ("chance", "new in each run"),
            None => ("unknown", ""),
        };
        self.add(place, class, title, detail);
    }

    /// Adds a generator, and one below the other the lines that draw from it.
    fn add_generator(&mut self, row: &StreamRow, [own, mut site, frames]: [Place; 3]) {
        let (class, is_seeded) = (row.origin_name(), row.origin == Some(Origin::Seeded));
        let seeded = match &*row.seeded_at {
            "never" => "never seeded".to_owned(),
            place => format!("seeded {}", times(&short(place), row.count)),
        };
        self.add(own, &class, &row.generator, &seeded);
        let (mut calls, frame_count) = (calls(row), self.report.frame_verdicts.len());
        self.left_out += keep(&mut calls, MOST_CALLS, |call| call.reaches.as_ref());
        if calls.is_empty() {
            let why = row.replaced_at.as_ref().map(|place| format!("replaced {}", short(place)));
            self.stop(own, true, why.as_deref().unwrap_or("nothing draws from it"));
        }
        let follows_seed = is_seeded && !self.report.between_seeds.is_empty();
        for call in calls {
            let place = call.from.as_ref().or(call.site.as_ref()).map(ToString::to_string);
            let title = format!("{}, {}", call.api, counted(call.draws, "draw"));
            let mut detail = Vec::from_iter(place.as_deref().map(short));
            let reach = call.reaches.as_ref().filter(|it| !it.is_empty() && it.len() < frame_count);
            detail.extend(reach.map(|frames| format!("moves {frames}")));
            self.add(site, &class, &title, &detail.join("; "));
            self.join(own, site, &class);
            match call.reaches.as_ref().map(FrameSet::is_empty) {
                Some(true) => self.stop(site, is_seeded, ""),
                Some(false) => self.join(site, frames, &class),
                None if follows_seed && call.role == Role::Noise => self.join(site, frames, &class),
                None => self.join(site, frames, &format!("{class} untested")),
            }
            site.1 += ROW_HEIGHT;
        }
    }

    fn add(&mut self, (column, y): Place, class: &str, title: &str, detail: &str) {
        let [x, width] = COLUMNS[column];
        let fitted = |text| caption(text, ((width - 20.0) / LETTER_WIDTH) as usize);
        self.nodes
            .push(context!(x, y, width, class, title => fitted(title), detail => fitted(detail)));
    }

    fn join(&mut self, (from, y): Place, (to, end_y): Place, class: &str) {
        let (x, end_x) = (COLUMNS[from][0] + COLUMNS[from][1], COLUMNS[to][0]);
        let bend = (x + end_x) / 2.0;
        let path = format!("M{x} {y}C{bend} {y} {bend} {end_y} {end_x} {end_y}");
        self.edges.push(context!(path, class));
    }

    /// Ends a path with a cross. That of the seed is marked as a fault if some frame ignores it.
    fn stop(&mut self, (column, y): Place, is_of_seed: bool, why: &str) {
        let x = COLUMNS[column][0] + COLUMNS[column][1];
        let is_fault = is_of_seed && self.report.verdict == Verdict::SeedIgnored;
        self.stops.push(context!(x, y, is_fault, text => caption(why, MOST_LETTERS_AT_A_STOP)));
    }
}

/// A text that cannot wrap, cut at its start: the end of a path says more.
fn caption(whole: &str, most: usize) -> Value {
    let shown = match whole.chars().count().saturating_sub(most) {
        0 => whole.to_owned(),
        surplus => std::iter::once('…').chain(whole.chars().skip(surplus + 1)).collect(),
    };
    context!(shown, whole)
}

/// A place without its folders, which the timeline and the findings give.
fn short(place: &str) -> String {
    match place.rsplit('/').next().unwrap_or(place) {
        "the harness" => "by the harness".to_owned(),
        line => format!("at {line}"),
    }
}

/// The calls to show. A library's own are among them only if they reach the frames.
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
