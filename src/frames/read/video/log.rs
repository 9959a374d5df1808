//! Reads ffmpeg's log, which is where it says what each frame is and what went wrong.

#[derive(Debug, PartialEq)]
pub enum Event {
    /// A video stream of the input, with the name of its codec.
    Video(String),
    /// The stream that was named last keeps an alpha channel beside its frames.
    Alpha,
    /// The description of the input has ended.
    Mapping,
    Frame {
        format: String,
        width: usize,
        height: usize,
    },
    Error(String),
}

/// A line is `[CONTEXT @ ADDRESS] [LEVEL] TEXT`, with any number of contexts. Text from the file
/// comes only after the level, so it cannot pass for a frame or an error.
pub fn parse(line: &str) -> Option<Event> {
    let mut text = line;
    let level = loop {
        let (tag, rest) = text.strip_prefix('[')?.split_once("] ")?;
        text = rest;
        if !tag.contains(" @ ") {
            break tag;
        }
    };
    match level {
        // The times of the frames do not matter to a stream of bare pixels.
        "error" if text.contains("non monotonically increasing dts") => None,
        "error" | "fatal" | "panic" => Some(Event::Error(text.trim().to_owned())),
        "info" if line.starts_with("[Parsed_showinfo") => frame(text),
        "info" => description(text),
        _ => None,
    }
}

fn frame(text: &str) -> Option<Event> {
    let fields = text.strip_prefix("n:")?;
    let field = |name| fields.split(' ').find_map(|it| it.strip_prefix(name));
    let (width, height) = field("s:")?.split_once('x')?;
    let (width, height) = (width.parse().ok()?, height.parse().ok()?);
    Some(Event::Frame { format: field("fmt:")?.to_owned(), width, height })
}

fn description(text: &str) -> Option<Event> {
    if text.starts_with("Stream mapping:") {
        return Some(Event::Mapping);
    }
    if text.trim_start().starts_with("Stream #0:") && !text.contains("(attached pic)") {
        let (_, details) = text.split_once(": Video: ")?;
        return Some(Event::Video(details.split([' ', ',']).next()?.to_owned()));
    }
    let (key, value) = text.split_once(':')?;
    (key.trim().eq_ignore_ascii_case("alpha_mode") && value.trim() == "1").then_some(Event::Alpha)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_cannot_pass_for_a_frame_or_an_error() {
        let line =
            "[Parsed_showinfo_1 @ 0x55] [info] n:   7 pts: 3584 fmt:gray sar:1/1 s:64x48 i:P";
        let frame = Event::Frame { format: "gray".to_owned(), width: 64, height: 48 };
        assert_eq!(parse(line), Some(frame));
        assert_eq!(parse(&format!("[info]     title : {line}")), None);
        assert_eq!(parse("[info]     title : [error] no"), None);
        let error = Event::Error("bad slice".to_owned());
        assert_eq!(parse("[vist#0:0 @ 0x1] [dec:h264 @ 0x2] [error] bad slice"), Some(error));
    }
}
