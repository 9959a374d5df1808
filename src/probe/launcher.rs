//! A command, such as `srun --gpus=1`, that runs each trial somewhere else.

use std::path::Path;
use std::process::Command;
use std::str::FromStr;

/// Tells a recorder that its parent is the launcher's, and no wrapper of the user's that might draw.
const HAND_OVER: &str = r#"export SEEDPROBE_PARENT=$PPID; exec "$@""#;

/// One word or more.
#[derive(Clone, Debug)]
pub struct Launcher(Vec<String>);

impl FromStr for Launcher {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        words(text).map(Self)
    }
}

impl Launcher {
    pub fn program(&self) -> &str {
        &self.0[0]
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.0[1..]).args(["sh", "-c", HAND_OVER, "sh"]).arg(program);
        command
    }
}

/// Splits a command at its spaces and quotes as a shell would. Nothing in it is expanded.
pub fn words(text: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(text).ok_or("a quote is left open")?;
    if words.is_empty() { Err("it is empty; give a command".to_owned()) } else { Ok(words) }
}
