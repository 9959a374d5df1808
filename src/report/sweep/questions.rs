//! What the user asks of a sweep's numbers.

use std::fmt;
use std::str::FromStr;

use crate::report::figure;

pub struct Questions<'a> {
    pub limits: &'a [Limit],
    pub precision: Precision,
}

/// The most that a metric's standard deviation may be.
#[derive(Clone)]
pub struct Limit {
    pub metric: String,
    pub most: f64,
}

/// How far from a mean its interval may reach.
#[derive(Clone, Copy)]
pub enum Precision {
    Percent(f64),
    Units(f64),
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0)
}

impl FromStr for Limit {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once('=').filter(|(metric, _)| !metric.is_empty());
        let limit = parts
            .and_then(|(metric, most)| Some(Self { metric: metric.into(), most: amount(most)? }));
        limit.ok_or("write it as METRIC=VALUE with a number of 0 or more, such as accuracy=0.02")
    }
}

impl FromStr for Precision {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let positive = |text| amount(text).filter(|&it| it > 0.0);
        let percent = text.strip_suffix('%').and_then(positive).map(Self::Percent);
        percent
            .or(positive(text).map(Self::Units))
            .ok_or("give a number above 0, such as 2% or 0.01")
    }
}

impl Precision {
    pub fn around(self, mean: f64) -> f64 {
        match self {
            Self::Percent(percent) => mean.abs() * percent / 100.0,
            Self::Units(amount) => amount,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Percent(percent) => write!(f, "{}%", figure(percent)),
            Self::Units(amount) => f.write_str(&figure(amount)),
        }
    }
}
