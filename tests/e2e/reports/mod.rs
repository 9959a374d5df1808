//! The formats that are made from a result, each opened by a real reader.

mod ci;
mod page;
mod rejudge;
mod stored;

use crate::scene::Scene;

/// Means something in HTML, XML, a template and a GitHub command.
const HOSTILE: &str = "<i>&amp;\"'{{7}}]]>%0A,::##[x]é";

impl Scene {
    /// A folder of three probes: one passes, one has a guilty line, and one crashes. Their names,
    /// the line and the log all hold `HOSTILE`.
    fn with_probes() -> Self {
        let scene = Self::new();
        let probe = |name: &str, body: &str| {
            let source = format!(
                "import numpy as np\ndef render(seed):\n    np.random.seed(seed)\n    {body}\n    return np.random.rand(8, 8)\n"
            );
            scene.write(format!("probes/{name} {HOSTILE}.py"), source);
            let call = serde_json::json!(format!("{name} {HOSTILE}.py:render"));
            scene.write(
                format!("probes/{name} {HOSTILE}.toml"),
                format!("version = 1\ncall = {call}"),
            );
        };
        probe("1", "pass");
        probe("2", &format!("np.random.seed(42)  # {HOSTILE}"));
        let log = serde_json::json!(format!("{HOSTILE}\u{1}\u{ffff}\n::add-mask::x"));
        probe("3", &format!("raise ValueError({log})"));
        scene
    }
}
