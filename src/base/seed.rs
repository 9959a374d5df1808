//! Seeds, and the pair that a probe compares.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Seed(pub u64);

impl Seed {
    /// The seed of a command that needs only one, and the one that stands in where 0 cannot serve.
    pub const USUAL: Self = Self(1234);
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Seed {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |_| format!("a seed is a whole number from 0 to {}, not `{text}`", u64::MAX);
        text.trim().parse().map(Self).map_err(refusal)
    }
}

/// From a number or a string, since many TOML tools stop at the largest `i64`.
impl<'de> Deserialize<'de> for Seed {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = Seed;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a seed")
            }
            fn visit_u64<E>(self, seed: u64) -> Result<Seed, E> {
                Ok(Seed(seed))
            }
            fn visit_i64<E: serde::de::Error>(self, seed: i64) -> Result<Seed, E> {
                self.visit_str(&seed.to_string())
            }
            fn visit_str<E: serde::de::Error>(self, seed: &str) -> Result<Seed, E> {
                seed.parse().map_err(E::custom)
            }
        }
        from.deserialize_any(Visitor)
    }
}

impl JsonSchema for Seed {
    fn schema_name() -> Cow<'static, str> {
        "Seed".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if generator.contract().is_serialize() {
            json_schema!({"type": "integer", "minimum": 0})
        } else {
            json_schema!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"})
        }
    }
}

/// Two seeds that torch can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "Vec<Seed>")]
pub struct Seeds(pub Seed, pub Seed);

/// Zero is the seed that programs most often mishandle. The other is odd, and no number below 13
/// divides it, so that no small modulus makes them one seed.
impl Default for Seeds {
    fn default() -> Self {
        Self(Seed(0), Seed(5681))
    }
}

impl TryFrom<Vec<Seed>> for Seeds {
    type Error = String;
    fn try_from(seeds: Vec<Seed>) -> Result<Self, String> {
        match seeds[..] {
            [a, b] if a == b => Err(format!("both seeds are {a}; give two different ones")),
            [a, b] if a.0 as u32 == b.0 as u32 => Err(format!(
                "seeds {a} and {b} are one seed to torch's CPU generator, which keeps only the low \
                 32 bits; give two that differ there"
            )),
            [a, b] => Ok(Self(a, b)),
            _ => Err("give exactly two seeds, such as 1234,5681".to_owned()),
        }
    }
}

impl FromStr for Seeds {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::parse).collect::<Result<Vec<Seed>, _>>()?.try_into()
    }
}
