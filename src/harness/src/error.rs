//! How a trial fails: the renderer broke, or the harness was given something it cannot use.

/// The result of a [`Renderer`](crate::Renderer)'s methods. `?` works on any error.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Bad input, as opposed to a failure of the renderer. The text gives the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refusal(pub String);

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Refusal(message.into()).into())
}
