//! The fixed names of verdicts, findings and the like, as text and in JSON and TOML.

/// Prints and parses an enum by the names that `strum` gives it, and suggests the nearest for a typo.
macro_rules! named {
    ($type:ty, $noun:literal) => {
        impl $type {
            pub fn all() -> impl Iterator<Item = Self> + Clone {
                <Self as strum::VariantArray>::VARIANTS.iter().copied()
            }

            pub fn names() -> Vec<&'static str> {
                Self::all().map(Self::name).collect()
            }

            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;
            fn from_str(text: &str) -> std::result::Result<Self, String> {
                let found = Self::all().find(|it| it.name() == text);
                found.ok_or_else(|| crate::base::unknown($noun, text, &Self::names()))
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"enum": Self::names()})
            }
        }
    };
}
pub(crate) use named;

/// The complaint about a name that is none of `known`.
pub fn unknown(noun: &str, text: &str, known: &[&str]) -> String {
    const MOST_TYPOS: usize = 3;
    let edits = |name: &&&str| strsim::damerau_levenshtein(&text.to_lowercase(), name);
    match known.iter().min_by_key(edits).filter(|nearest| edits(nearest) <= MOST_TYPOS) {
        Some(nearest) => format!("there is no {noun} `{text}`; did you mean `{nearest}`?"),
        None => format!("there is no {noun} `{text}`; choose from {}", known.join(", ")),
    }
}
