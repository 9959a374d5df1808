//! Takes a model out of training mode.

use super::Attempt;
use super::frame::Frame;

/// Calls `.eval()` on the outermost model that one of the lines calls, before that line.
pub fn evaluate(frames: &[Frame]) -> Attempt {
    let model_at = |frame: &Frame<'_>| {
        let called = frame.call().ok()?.field("function")?.text();
        let owner = called.rsplit_once('.').map(|(owner, _)| owner);
        let is_called = |model: &&String| *model == called || Some(model.as_str()) == owner;
        // A `forward` also runs in training.
        let may_train = frame.seen.site.function == "forward";
        frame.seen.training.iter().find(is_called).filter(|_| !may_train).cloned()
    };
    let mut outwards_in = frames.iter().rev();
    let found = outwards_in.find_map(|frame| Some((frame, model_at(frame)?)));
    let (frame, model) =
        found.ok_or_else(|| frames[0].cannot("is run by no model that is in scope"))?;
    Ok(vec![frame.insert_early(&model, &[format!("{model}.eval()")])?])
}
