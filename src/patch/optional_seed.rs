//! How a file says that no seed was given. An edit must leave such a run as it was.

use super::syntax::{Module, Syntax};

#[derive(Clone, Copy, Default)]
pub struct NoSeed {
    pub is_none: bool,
    pub is_negative: bool,
    /// Whether 0 is the seed's default.
    pub is_zero: bool,
}

impl NoSeed {
    pub const NONE: Self = Self { is_none: true, is_negative: false, is_zero: false };

    /// What the defaults of `seed` in a file show, and the values that it is compared with.
    pub fn in_file(module: &Module, seed: &str) -> Self {
        let name = seed.trim_end_matches(['"', '\'', ']']).rsplit(['.', '"', '\'']).next();
        let name = name.unwrap_or_default();
        let mut found = Self::default();
        for syntax in module.root().descendants() {
            if let Some(default) = default_of(syntax, name) {
                found.is_none |= default == "None";
                found.is_negative |= default.starts_with('-');
                found.is_zero |= default == "0";
            } else if syntax.kind() == "comparison_operator" && syntax.text().contains(name) {
                let ends_with = |ending| syntax.text().replace(' ', "").ends_with(ending);
                found.is_none |= ends_with("None");
                found.is_negative |= ["-1", "<0", ">=0"].into_iter().any(ends_with);
            }
        }
        found
    }

    /// The test that `seed` stands for no seed. None if there is always one.
    pub fn test(self, seed: &str) -> Option<String> {
        match (self.is_none, self.is_negative) {
            (true, true) => Some(format!("{seed} is None or {seed} < 0")),
            (true, false) => Some(format!("{seed} is None")),
            (false, true) => Some(format!("{seed} < 0")),
            (false, false) => None,
        }
    }

    /// The opposite test.
    pub fn test_for_a_seed(self, seed: &str) -> Option<String> {
        let tests = [(self.is_none, "is not None"), (self.is_negative, ">= 0")];
        let tests = tests.iter().filter(|test| test.0).map(|test| format!("{seed} {}", test.1));
        Some(Vec::from_iter(tests).join(" and ")).filter(|test| !test.is_empty())
    }
}

/// The default, if `syntax` declares a parameter, a field or an option called `name`.
fn default_of<'m>(syntax: Syntax<'m>, name: &str) -> Option<&'m str> {
    match syntax.kind() {
        "call" if ["add_argument", "option"].contains(&syntax.callee()) => {
            let option = format!("--{}", name.replace('_', "-"));
            let is_option =
                |word: Syntax| word.text().trim_matches(['"', '\'']).replace('_', "-") == option;
            let is_optional = syntax.positional_arguments().any(is_option)
                && syntax.keyword("required").is_none();
            is_optional.then(|| syntax.keyword("default").map_or("None", Syntax::text))
        }
        "default_parameter" | "typed_default_parameter" => syntax
            .field("value")
            .filter(|_| syntax.field("name").is_some_and(|it| it.text() == name))
            .map(Syntax::text),
        "assignment" if syntax.field("type").is_some() => syntax
            .field("right")
            .filter(|_| syntax.field("left").is_some_and(|it| it.text() == name))
            .map(Syntax::text),
        _ => None,
    }
}
