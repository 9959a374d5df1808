//! Finds the calls of a chain in their files.

use super::Modules;
use super::edit::Edit;
use super::syntax::{Module, Parameter, Syntax};
use crate::base::secrets;
use crate::judge::Call;

/// A running call, and its place in the source.
#[derive(Clone, Copy)]
pub struct Frame<'m> {
    pub seen: &'m Call,
    /// The call, or else whatever runs on that line, such as a `for`.
    pub syntax: Syntax<'m>,
}

impl<'m> Frame<'m> {
    /// The frames of `calls`, innermost first, as far out as their source can be had.
    pub fn all(calls: &'m [Call], modules: &'m Modules) -> Result<Vec<Self>, String> {
        let mut frames = Vec::new();
        for call in calls {
            let module = modules[&call.site.file].as_ref().map_err(String::clone);
            match module.and_then(|module| Self::find(call, module)) {
                Ok(frame) => frames.push(frame),
                Err(reason) if frames.is_empty() => return Err(reason),
                Err(_) => break,
            }
        }
        if frames.is_empty() {
            Err("no line of Python is known for it".to_owned())
        } else {
            Ok(frames)
        }
    }

    fn find(seen: &'m Call, module: &'m Module) -> Result<Self, String> {
        let site = &seen.site;
        let line =
            module.text.lines().nth((site.line as usize).wrapping_sub(1)).unwrap_or_default();
        let line = secrets::star_out_source(line.trim_start_matches('\u{feff}').to_owned());
        if site.text.as_deref() != Some(&line) {
            return Err(format!("{site} is not the line that ran"));
        }
        let spans_line =
            |syntax: &Syntax| (syntax.lines().0..=syntax.lines().1).contains(&site.line);
        let here = Vec::from_iter(module.root().descendants().filter(spans_line));
        let calls = || here.iter().copied().filter(|syntax| syntax.kind() == "call");
        let is_named = |call: &Syntax| match &*seen.callee {
            "seed" | "" => {
                ["seed", "rng", "Random", "Generator"].iter().any(|it| call.callee().contains(it))
            }
            callee => call.callee() == callee,
        };
        let call = match seen.end {
            Some(end) => calls().find(|call| call.end() == end),
            None => {
                calls().rfind(is_named).or_else(|| calls().find(|call| call.lines().0 == site.line))
            }
        };
        let starts_here = || here.iter().skip(1).copied().find(|it| it.lines().0 == site.line);
        let syntax = call.or_else(starts_here).ok_or_else(|| format!("{site} holds no code"))?;
        Ok(Self { seen, syntax })
    }

    pub fn call(self) -> Result<Syntax<'m>, String> {
        let call = Some(self.syntax).filter(|syntax| syntax.kind() == "call");
        call.ok_or_else(|| self.cannot("is not a call"))
    }

    /// A reason that names the line.
    pub fn cannot(self, why: &str) -> String {
        format!("{} {why}", self.seen.site)
    }

    /// The parameter of its function that has `word` in its name.
    pub fn parameter_named(self, word: &str) -> Option<Parameter<'m>> {
        let parameters = self.syntax.function()?.parameters();
        let exact = parameters.iter().find(|parameter| parameter.name == word);
        exact.or(parameters.iter().find(|parameter| parameter.name.contains(word))).copied()
    }

    /// An expression that gives the seed here.
    pub fn seed(self) -> Option<&'m str> {
        let given_to_another = || {
            let seeding = Self::find(self.seen.seeding.as_deref()?, self.syntax.module).ok()?;
            seeding.call().ok()?.positional_arguments().next().map(Syntax::text)
        };
        let mut seeds = self.seen.seeds.iter().map(String::as_str);
        seeds.find(|seed| self.can_use(seed)).or_else(given_to_another)
    }

    /// An expression that gives a seeded generator here, and that generator's name.
    pub fn generator(self) -> Option<(String, String)> {
        self.seen.generator.clone().filter(|(expression, _)| self.can_use(expression))
    }

    /// Whether `expression` has a value here however the file is run. A function that is imported
    /// lacks the variables that are set under `if __name__ == "__main__"`.
    fn can_use(self, expression: &str) -> bool {
        let variable = variable_of(expression);
        let mut functions = std::iter::successors(self.syntax.function(), |it| it.function());
        let has_own = |function: Syntax| {
            function.binds(variable)
                || function
                    .field("parameters")
                    .is_some_and(|all| all.descendants().any(|it| it.text() == variable))
        };
        let is_only_in_main = |guard: Syntax| {
            is_main_guard(guard)
                && guard.binds(variable)
                && !self.syntax.ancestors().any(|it| it == guard)
        };
        functions.any(has_own) || !self.syntax.module.root().children().any(is_only_in_main)
    }

    /// Puts `lines` before this call, as far out in its function as `expression` has its value.
    pub fn insert_early(self, expression: &str, lines: &[String]) -> Result<Edit, String> {
        let variable = variable_of(expression);
        let statements = self.syntax.statements();
        let early = statements.iter().find(|it| !it.binds(variable) && !is_main_guard(**it));
        let edit = early.or(statements.last()).and_then(|&it| Edit::insert_before(it, lines));
        edit.ok_or_else(|| self.cannot("shares its line with another statement"))
    }

    /// Whether it only hands on its own `**keywords`, as a decorator's wrapper does.
    fn only_forwards(self) -> bool {
        let last_of =
            |owner: Option<Syntax<'m>>, list| Some(owner?.field(list)?.children().last()?.text());
        let own = last_of(self.syntax.function(), "parameters").filter(|it| it.starts_with("**"));
        own.is_some() && own == last_of(Some(self.syntax), "arguments") && self.is_wrapper()
    }

    fn is_wrapper(self) -> bool {
        self.syntax.function().is_some_and(|function| function.parameters().is_empty())
    }
}

/// The variable that an expression begins with: `options` for `options.seed`.
fn variable_of(expression: &str) -> &str {
    expression.split(['.', '[']).next().unwrap_or_default()
}

fn is_main_guard(statement: Syntax) -> bool {
    statement.text().starts_with("if __name__")
}

/// The edits that bring `value` from the last of `frames` to the first, through a parameter `name` of each
/// function on the way. Those that lack it get it, with `default`.
pub fn hand_down(frames: &[Frame], name: &str, default: &str, value: &str) -> super::Attempt {
    let mut edits = Vec::new();
    let mut inner = frames[0];
    for (place, &outer) in frames.iter().enumerate().skip(1) {
        let is_outermost = place == frames.len() - 1;
        let is_same_function = frames[place - 1].seen.is_in_comprehension();
        if is_same_function || (outer.only_forwards() && !is_outermost) {
            continue;
        }
        let unreachable =
            || inner.cannot(&format!("is in no function that could be given `{name}`"));
        let function = inner.syntax.function().filter(|_| inner.seen.site.function != "<lambda>");
        let function = function.ok_or_else(unreachable)?;
        let existing = function.parameters().into_iter().find(|parameter| parameter.name == name);
        if existing.is_none() {
            if function
                .descendants()
                .any(|syntax| syntax.kind() == "identifier" && is_variable(syntax, name))
            {
                return Err(
                    inner.cannot(&format!("is in a function that uses the name `{name}` already"))
                );
            }
            edits.push(Edit::add_parameter(function, name, default).ok_or_else(unreachable)?);
        }
        let parameter = existing.unwrap_or(Parameter { name, place: None, default: None });
        let passed =
            Edit::set_argument(outer.call()?, parameter, if is_outermost { value } else { name });
        edits.push(passed.ok_or_else(|| outer.cannot("cannot take another argument"))?);
        inner = outer;
    }
    Ok(edits)
}

/// Whether an identifier is the variable `name`, and not a keyword or a member.
fn is_variable(identifier: Syntax, name: &str) -> bool {
    let is_label = identifier.parent().is_some_and(|parent| match parent.kind() {
        "keyword_argument" => parent.field("name") == Some(identifier),
        _ => parent.field("attribute") == Some(identifier),
    });
    identifier.text() == name && !is_label
}
