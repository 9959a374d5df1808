//! Gets the seed to a generator: where it is made, where it is seeded, or before its first draw.

use std::collections::HashMap;

use super::Attempt;
use super::edit::Edit;
use super::frame::{Frame, hand_down};
use super::optional_seed::NoSeed;
use super::syntax::{Module, Parameter, Syntax};
use crate::judge::Remedy;

/// What is added to the seed for each generator, so that no two of a library draw the same noise.
#[derive(Default)]
pub struct SeedOffsets {
    /// By the place of an edit, which may serve several generators.
    given: HashMap<String, usize>,
    next_by_library: HashMap<String, usize>,
}

impl SeedOffsets {
    fn of(&mut self, remedy: &Remedy, place: String) -> usize {
        let next = self.next_by_library.entry(library_of(remedy).to_owned());
        let next = next.or_insert(usize::from(remedy.needs_own_seed));
        let offset = *self.given.entry(place).or_insert(*next);
        *next = (*next).max(offset + 1);
        offset
    }
}

fn library_of(remedy: &Remedy) -> &str {
    remedy.generator.split(' ').next().unwrap_or_default()
}

/// The seed as one line can write it.
struct SeedValue<'m> {
    expression: &'m str,
    offset: usize,
    no_seed: NoSeed,
}

impl<'m> SeedValue<'m> {
    fn at(frame: Frame<'m>, offset: usize) -> Option<Self> {
        let expression = frame.seed()?;
        Some(Self { expression, offset, no_seed: NoSeed::in_file(frame.syntax.module, expression) })
    }

    fn text(&self) -> String {
        match self.offset {
            0 => self.expression.to_owned(),
            offset => format!("{} + {offset}", self.expression),
        }
    }

    /// An expression that is `otherwise` without a seed.
    fn text_or(&self, otherwise: &str) -> String {
        let is_none_then = otherwise == "None" && self.offset == 0 && !self.no_seed.is_negative;
        match self.no_seed.test(self.expression).filter(|_| !is_none_then) {
            Some(test) => format!("{otherwise} if {test} else {}", self.text()),
            None => self.text(),
        }
    }
}

/// Seeds a library's global generator in the outermost function that has the seed.
pub fn seed_global(remedy: &Remedy, frames: &[Frame], offsets: &mut SeedOffsets) -> Attempt {
    let (module, function) = match library_of(remedy) {
        "torch" => ("torch", "manual_seed"),
        "numpy" => ("numpy", "random.seed"),
        "python" => ("random", "seed"),
        _ => return Err(format!("no edit is known for {}", remedy.generator)),
    };
    let is_usable =
        |frame: &&Frame| frame.seed().is_some() && frame.seen.site.function != "<lambda>";
    let own = frames.iter().filter(is_usable).rfind(|frame| !frame.seen.site.library);
    let frame = *own.or(frames.iter().rfind(is_usable)).ok_or_else(|| no_seed(frames[0]))?;
    let offset = offsets.of(remedy, remedy.generator.clone());
    let seed = SeedValue::at(frame, offset).ok_or_else(|| no_seed(frame))?;
    let imported = frame.syntax.module.name_of_import(module);
    let mut lines = Vec::from_iter(imported.is_none().then(|| format!("import {module}")));
    let seeding = format!("{}.{function}({})", imported.unwrap_or(module), seed.text());
    match seed.no_seed.test_for_a_seed(seed.expression) {
        Some(test) => {
            let step = indentation_step(frame.syntax.module);
            lines.extend([format!("if {test}:"), format!("{step}{seeding}")]);
        }
        None => lines.push(seeding),
    }
    Ok(vec![frame.insert_early(seed.expression, &lines)?])
}

fn indentation_step(module: &Module) -> &str {
    let blocks = module.root().descendants().filter(|syntax| syntax.kind() == "block");
    blocks.filter_map(Syntax::indentation).next().unwrap_or("    ")
}

fn no_seed(frame: Frame) -> String {
    frame.cannot("has no seed in scope, and neither has any of its callers")
}

/// Moves the statement that seeds to before the one that draws, in the block that has both.
pub fn move_up(seeding: &[Frame], draw: &[Frame]) -> Attempt {
    let [seedings, draws] = [seeding, draw].map(|frames| {
        Vec::from_iter(frames.iter().flat_map(|frame| frame.syntax.statements().into_iter().rev()))
    });
    let is_before = |late: Syntax, early: Syntax| {
        early.parent() == late.parent() && early.range().end <= late.range().start
    };
    let moved = seedings.iter().find_map(|&late| {
        let early = *draws.iter().find(|&&early| is_before(late, early))?;
        let lead = late.indentation()?;
        let lines =
            late.text().lines().map(|line| line.strip_prefix(lead).unwrap_or(line).to_owned());
        let only_seeds = late
            .descendants()
            .filter(|it| it.kind() == "call")
            .any(|it| it.callee().contains("seed"));
        let edits = vec![Edit::insert_before(early, &Vec::from_iter(lines))?, Edit::remove(late)?];
        only_seeds.then_some(edits)
    });
    moved.ok_or_else(|| seeding[0].cannot("cannot be moved to before the draw"))
}

/// The argument that a generator's seed comes from.
struct SeedArgument<'m> {
    /// The place of its call among the frames.
    place: usize,
    /// None in the seeding itself.
    parameter: Option<Parameter<'m>>,
    value: Option<Syntax<'m>>,
}

impl<'m> SeedArgument<'m> {
    /// Follows the seed of the first frame outwards, for as long as it is a function's own parameter.
    fn of(frames: &[Frame<'m>]) -> Result<Self, String> {
        let mut argument = match frames.iter().position(|frame| !frame.seen.site.library) {
            Some(place @ 1..) => {
                let parameter = frames[place - 1].parameter_named("seed");
                let parameter = parameter
                    .ok_or_else(|| frames[place].cannot("calls a library that takes no seed"))?;
                Self::passed(frames, place, parameter)?
            }
            _ => {
                let call = frames[0].call()?;
                let named = call.keywords().find(|(name, _)| name.contains("seed")).map(|it| it.1);
                let is_device = call.callee() == "Generator";
                let value = named.or(call.positional_arguments().next()).filter(|_| !is_device);
                Self { place: 0, parameter: None, value }
            }
        };
        while let Some(value) = argument.value.filter(|_| argument.place + 1 < frames.len()) {
            let parameter = frames[argument.place].parameter_named("seed");
            let is_passed_on = |parameter: &Parameter| {
                value.descendants().any(|part| part.text() == parameter.name)
            };
            let Some(parameter) = parameter.filter(is_passed_on) else { break };
            argument = Self::passed(frames, argument.place + 1, parameter)?;
        }
        Ok(argument)
    }

    fn passed(
        frames: &[Frame<'m>],
        place: usize,
        parameter: Parameter<'m>,
    ) -> Result<Self, String> {
        Ok(Self {
            place,
            parameter: Some(parameter),
            value: parameter.argument_in(frames[place].call()?),
        })
    }

    /// Has it give the seed. A value that `is_kept` is added to that, as a frame's number would be.
    fn replace(&self, frames: &[Frame<'m>], offset: usize, is_kept: bool) -> Attempt {
        let (frame, call) = (frames[self.place], frames[self.place].call()?);
        let default = self.parameter.and_then(|parameter| parameter.default);
        let old = self.value.or(default).map_or("None", Syntax::text);
        let outer = &frames[self.place..];
        let holder =
            outer.iter().position(|frame| frame.seed().is_some()).ok_or_else(|| no_seed(frame))?;
        let given = SeedValue::at(outer[holder], offset).ok_or_else(|| no_seed(frame))?;
        let mut edits = hand_down(&outer[..=holder], "seed", "None", given.expression)?;
        let seed = match edits.is_empty() {
            true => given,
            false => SeedValue {
                expression: "seed",
                offset,
                no_seed: NoSeed { is_negative: given.no_seed.is_negative, ..NoSeed::NONE },
            },
        };
        let new = match (is_kept, seed.no_seed.test(seed.expression)) {
            (true, Some(test)) => format!("{old} if {test} else {} + {old}", seed.expression),
            (true, None) => format!("{} + {old}", seed.expression),
            (false, _) => seed.text_or(old),
        };
        let edit = match (self.value, self.parameter) {
            (Some(value), _) => Some(Edit::replace(value, new)),
            (None, Some(parameter)) => Edit::set_argument(call, parameter, &new),
            (None, None) if call.callee() == "Generator" => {
                Some(Edit::append(call, format!(".manual_seed({})", seed.text_or("0"))))
            }
            (None, None) => Edit::add_argument(call, &new),
        };
        edits.push(edit.ok_or_else(|| frame.cannot("cannot take another argument"))?);
        Ok(edits)
    }
}

/// Gives the seed to the call that makes a generator, or that seeds it with something else.
pub fn give(
    remedy: &Remedy,
    frames: &[Frame],
    is_fixed: bool,
    offsets: &mut SeedOffsets,
) -> Attempt {
    let argument = SeedArgument::of(frames)?;
    let is_constant = |value: Syntax| {
        let name = value.text().rsplit('.').next().unwrap_or_default();
        value.kind() == "none" || !name.contains(char::is_lowercase) || name.contains("seed")
    };
    let is_kept = is_fixed && argument.value.is_some_and(|value| !is_constant(value));
    let offset = offsets.of(remedy, frames[argument.place].seen.site.to_string());
    argument.replace(frames, offset, is_kept)
}

/// Puts a seeded generator that is in scope in the place of one that is made anew again and again.
pub fn reuse(remedy: &Remedy, frame: Frame) -> Attempt {
    let held = frame.generator().filter(|held| held.1 == remedy.generator);
    let (expression, _) = held.ok_or_else(|| frame.cannot("has no seeded generator in scope"))?;
    Ok(vec![Edit::replace(frame.call()?, expression)])
}

/// Removes a seeding that replaces the caller's, or has it take the seed if it does more than seed.
pub fn keep(frames: &[Frame]) -> Attempt {
    let argument = SeedArgument::of(frames)?;
    let call = frames[argument.place].call()?;
    let statement = call.parent().filter(|parent| parent.kind() == "expression_statement");
    let only_seeds =
        statement.filter(|it| it.children().count() == 1 && call.callee().contains("seed"));
    match only_seeds.and_then(Edit::remove) {
        Some(removal) => Ok(vec![removal]),
        None => argument.replace(frames, 0, false),
    }
}
