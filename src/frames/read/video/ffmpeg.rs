//! One ffmpeg process, which writes a stream's frames to a pipe and describes each in its log.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::pixels::{self, PixelLayout};
use super::{Container, ReadError, ReadResult};
use crate::frames::Frame;
use crate::frames::read::limits::VIDEO_PIXELS;

/// How long a frame may wait in the pipe for its line in the log. If a later ffmpeg words that line
/// in another way, each side would otherwise wait for the other for ever.
const LOG_TIMEOUT: Duration = Duration::from_secs(5);

/// One video stream to decode.
#[derive(Clone, Copy)]
pub struct VideoStream<'a> {
    pub path: &'a Path,
    pub container: Container,
    pub as_rgb: bool,
    /// The index among the video streams.
    pub stream: usize,
}

impl VideoStream<'_> {
    fn command(&self, rate_option: &str, decoder: Option<&str>) -> ReadResult<Command> {
        let filters = format!("format={},showinfo=checksum=0", pixels::accepted(self.as_rgb));
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command.args(["-xerror", "-protocol_whitelist", "file", "-noautorotate"]);
        command.args(["-max_pixels", &VIDEO_PIXELS.to_string()]);
        command.args(decoder.iter().flat_map(|name| ["-c:v", name]));
        // ffmpeg never sees the name, so cannot take it for a URL, an option or a line of its log.
        command.stdin(File::open(self.path)?);
        command.args(["-f", self.container.into(), "-i", "file:/dev/stdin"]);
        command.args(["-map", &format!("0:V:{}", self.stream), "-vf", &filters, "-noautoscale"]);
        // Passing frames through is what keeps a variable rate from dropping or repeating any.
        command.args([rate_option, "passthrough", "-f", "rawvideo", "-"]);
        command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        Ok(command)
    }
}

/// A running ffmpeg. Dropping it ends the process.
pub struct FfmpegProcess {
    child: Child,
    output: ChildStdout,
    log_lines: Receiver<LogLine>,
    /// Each video stream's codec, and whether it keeps alpha beside its frames.
    pub streams: Vec<(String, bool)>,
    format: Option<String>,
    buffer: Vec<u8>,
}

impl FfmpegProcess {
    pub fn start(wanted: VideoStream) -> ReadResult<Self> {
        let mut rate_option = "-fps_mode";
        let mut first = Self::spawn(wanted.command(rate_option, None)?);
        if first.as_ref().is_err_and(|error| error.0.contains("Unrecognized option 'fps_mode'")) {
            // Its name before ffmpeg 5.1.
            rate_option = "-vsync";
            first = Self::spawn(wanted.command(rate_option, None)?);
        }
        let first = first?;
        // ffmpeg's own decoders of these codecs leave the alpha out.
        let decoder = match first.streams.get(wanted.stream) {
            Some((codec, true)) if codec == "vp8" => "libvpx",
            Some((codec, true)) if codec == "vp9" => "libvpx-vp9",
            _ => return Ok(first),
        };
        drop(first);
        Self::spawn(wanted.command(rate_option, Some(decoder))?)
    }

    /// Starts ffmpeg, and returns once it has described its input.
    fn spawn(mut command: Command) -> ReadResult<Self> {
        tracing::debug!(?command, "decoding");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => error!(
                "video needs ffmpeg, and there is none on PATH; install it, for example with \
                 `apt install ffmpeg` or `conda install -c conda-forge ffmpeg`"
            ),
            _ => error!("ffmpeg does not start: {cause}"),
        })?;
        let (Some(output), Some(messages)) = (child.stdout.take(), child.stderr.take()) else {
            bail!("ffmpeg does not start: it has no pipes");
        };
        // A larger pipe wakes both sides less often. The usual size works too.
        let _ = fcntl(&output, FcntlArg::F_SETPIPE_SZ(1 << 20));
        let (sender, log_lines) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(messages).split(b'\n').map_while(Result::ok);
            let mut parsed = lines.filter_map(|line| parse(&String::from_utf8_lossy(&line)));
            parsed.try_for_each(|line| sender.send(line))
        });

        let (streams, format, buffer) = Default::default();
        let mut process = Self { child, output, log_lines, streams, format, buffer };
        loop {
            match process.log_lines.recv() {
                Ok(LogLine::Video(codec)) => process.streams.push((codec, false)),
                Ok(LogLine::Alpha) => {
                    process.streams.last_mut().into_iter().for_each(|it| it.1 = true)
                }
                Ok(LogLine::Mapping) => return Ok(process),
                Ok(LogLine::Error(words)) => return Err(error_from_log(&words)),
                Ok(LogLine::Frame { .. }) | Err(_) => {
                    process.finish()?;
                    bail!("ffmpeg did not describe it; is this ffmpeg 4.4 or later?");
                }
            }
        }
    }

    /// Reads the next frame. ffmpeg logs it before writing it, so the log says how much to read.
    pub fn next_frame(&mut self) -> ReadResult<Option<Frame>> {
        let mut was_waiting = false;
        let (format, width, height) = loop {
            match self.log_lines.recv_timeout(LOG_TIMEOUT) {
                Ok(LogLine::Frame { format, width, height }) => break (format, width, height),
                Ok(LogLine::Error(words)) => return Err(error_from_log(&words)),
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish().map(|()| None),
                Err(RecvTimeoutError::Timeout) if was_waiting => {
                    bail!("ffmpeg wrote a frame, and did not describe it in its log");
                }
                Err(RecvTimeoutError::Timeout) => {
                    let mut output = [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)];
                    was_waiting = poll(&mut output, PollTimeout::ZERO) == Ok(1);
                }
            }
        };
        // ffmpeg would convert the later frames after it has logged them.
        let first = self.format.get_or_insert_with(|| format.clone());
        ensure!(*first == format, "its pixel format changes part of the way through");
        let pixels = PixelLayout::of(&format, height, width)?;
        self.buffer.resize(pixels.length(), 0);
        if self.output.read_exact(&mut self.buffer).is_err() {
            self.finish()?;
            bail!("ffmpeg wrote fewer frames than it decoded");
        }
        Ok(Some(pixels.frame(&self.buffer)))
    }

    fn finish(&mut self) -> ReadResult<()> {
        ensure!(self.output.read(&mut [0])? == 0, "ffmpeg wrote more frames than it decoded");
        let status = self.child.wait()?;
        match self.log_lines.iter().find(|line| matches!(line, LogLine::Error(_))) {
            Some(LogLine::Error(words)) => Err(error_from_log(&words)),
            _ if status.success() => Ok(()),
            _ => Err(error!("ffmpeg failed ({status})")),
        }
    }
}

impl Drop for FfmpegProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The error for a message in the log. ffmpeg conceals damage and goes on, but a concealed frame is
/// not the one that was rendered.
fn error_from_log(words: &str) -> ReadError {
    if words.contains("matches no streams") {
        error!("it has no video")
    } else if words.contains("ended prematurely") || words.contains("partial file") {
        ReadError::cut_off()
    } else if words.starts_with("Picture size") {
        error!("it is over the limit of {VIDEO_PIXELS} pixels for a frame of video: {words}")
    } else {
        error!("ffmpeg says: {words}")
    }
}

/// What one line of the log says.
#[derive(Debug, PartialEq)]
enum LogLine {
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

/// Reads a line, which is `[CONTEXT @ ADDRESS] [LEVEL] TEXT` with any number of contexts. Text from
/// the file comes only after the level, so it cannot pass for a frame or an error.
fn parse(line: &str) -> Option<LogLine> {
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
        "error" | "fatal" | "panic" => Some(LogLine::Error(text.trim().to_owned())),
        "info" if line.starts_with("[Parsed_showinfo") => frame(text),
        "info" => description(text),
        _ => None,
    }
}

fn frame(text: &str) -> Option<LogLine> {
    let fields = text.strip_prefix("n:")?;
    let field = |name| fields.split(' ').find_map(|it| it.strip_prefix(name));
    let (width, height) = field("s:")?.split_once('x')?;
    let (width, height) = (width.parse().ok()?, height.parse().ok()?);
    Some(LogLine::Frame { format: field("fmt:")?.to_owned(), width, height })
}

fn description(text: &str) -> Option<LogLine> {
    if text.starts_with("Stream mapping:") {
        return Some(LogLine::Mapping);
    }
    if text.trim_start().starts_with("Stream #0:") && !text.contains("(attached pic)") {
        let (_, details) = text.split_once(": Video: ")?;
        return Some(LogLine::Video(details.split([' ', ',']).next()?.to_owned()));
    }
    let (key, value) = text.split_once(':')?;
    (key.trim().eq_ignore_ascii_case("alpha_mode") && value.trim() == "1").then_some(LogLine::Alpha)
}

#[cfg(test)]
#[path = "../../../../tests/unit/frames/ffmpeg_log.rs"]
mod tests;
