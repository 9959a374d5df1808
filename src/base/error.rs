//! The ways that a command ends, and their exit codes.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::shown_path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input. The text gives the cause and the next step.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Renderer(String),
    #[error("interrupted; the evidence so far is in {}", shown_path(.0))]
    Interrupted(PathBuf),
    /// A bound on the work ended it.
    #[error("{0}")]
    Bound(String),
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Input(_) => Exit::BadInput,
            Self::Renderer(_) => Exit::RendererFailed,
            Self::Interrupted(_) => Exit::Interrupted,
            Self::Bound(_) => Exit::Inconclusive,
        }
    }
}

/// Returns an [`Error::Input`] from the function. It takes the arguments of `format!`.
macro_rules! bail {
    ($($text:tt)*) => { return Err($crate::base::Error::Input(format!($($text)*))) };
}
pub(crate) use bail;

/// Names the file in a failure to use it.
pub trait OnFile<T> {
    fn on_file(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: std::fmt::Display> OnFile<T> for Result<T, E> {
    fn on_file(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Input(format!("cannot {action} {}: {cause}", shown_path(path))))
    }
}

/// How a command ends, in order of precedence: several probes exit with the greatest of theirs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(try_from = "u8", into = "u8")]
#[schemars(description = "0 passed, 1 failed, 2 bad input, 3 the renderer failed, 4 inconclusive")]
pub enum Exit {
    Passed,
    Inconclusive,
    Failed,
    RendererFailed,
    BadInput,
    Interrupted,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::RendererFailed => 3,
            Self::Inconclusive => 4,
            Self::Interrupted => 130,
        }
    }
}

impl From<Exit> for u8 {
    fn from(exit: Exit) -> Self {
        exit.code()
    }
}

impl TryFrom<u8> for Exit {
    type Error = &'static str;
    fn try_from(code: u8) -> Result<Self, Self::Error> {
        use Exit::*;
        let all = [Passed, Inconclusive, Failed, RendererFailed, BadInput, Interrupted];
        all.into_iter().find(|exit| exit.code() == code).ok_or("there is no such exit code")
    }
}
