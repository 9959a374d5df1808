//! Tables of renderers and their right answers, each row of which becomes a test.

use super::{python, renderer};
use crate::run::Run;
use crate::scene::Scene;

pub struct Answer {
    pub renderer: &'static str,
    pub verdict: &'static str,
    /// Each is a code, and a part of the line that it must point at.
    pub findings: &'static [(&'static str, &'static str)],
}

pub fn check(file: &str, name: &str, options: &[&str]) -> Run {
    Scene::new().check(options, &renderer(&python(), file, name))
}

/// A row is `renderer: verdict`, then `within` the most renders that it may cost, then its findings.
macro_rules! answers {
    ($module:ident, $file:literal: $($name:ident: $verdict:literal $(within $most:literal)? $(, $code:literal at $line:literal)*;)*) => {
        pub mod $module {
            use $crate::python::answers::{Answer, check};

            #[allow(dead_code, reason = "not every table is also checked under other names")]
            pub const ANSWERS: &[Answer] = &[$(
                Answer { renderer: stringify!($name), verdict: $verdict, findings: &[$(($code, $line)),*] }
            ),*];
            $(
                #[test]
                fn $name() {
                    let run = check($file, stringify!($name), &[]);
                    run.assert_answer($verdict, &[$(($code, $line)),*]);
                    $(assert!(run.renders() <= $most, "{:#}", run.json()["trials"]);)?
                }
            )*
        }
    };
}

pub(super) use answers;
