//! The limits on what a renderer may write. The corpus has the inputs that are large and allowed.

use crate::scene::Scene;

#[test]
fn a_renderer_that_passes_a_limit_is_stopped_and_told_why() {
    for (file, cause) in [("log.txt", "8 GiB of log"), ("events.jsonl", "8 GiB of events")] {
        let line = format!("truncate -s 9G {{out}}/../{file}; sleep 600; echo {{seed}}");
        Scene::new().check(&[], &["sh", "-c", &line]).assert_error(3, &[cause]);
    }
}
