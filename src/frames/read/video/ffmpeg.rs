//! One ffmpeg process, which writes a stream to a pipe, and describes it and each frame in its log.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::pixels::{self, PixelLayout};
use super::{Container, ReadError, ReadResult, Viewing};
use crate::frames::read::limits::{self, VIDEO_PIXELS};
use crate::frames::{Form, Frame, FrameKind, Scalar};

/// How long a frame may wait in the pipe for its line in the log. If a later ffmpeg words that line
/// in another way, each side would otherwise wait for the other for ever.
const LOG_TIMEOUT: Duration = Duration::from_secs(5);

/// The error for a file that lacks the kind of stream that is asked for.
pub const NO_SUCH_STREAM: &str = "it has no video or sound";

/// One stream to decode.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub path: &'a Path,
    pub container: Container,
    /// Its place among those of video, or among those of sound.
    pub number: usize,
}

impl Stream<'_> {
    /// ffmpeg with the file as its input. `options` are the input's own.
    fn command(&self, options: &[&str]) -> ReadResult<Command> {
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command.args(["-xerror", "-protocol_whitelist", "file"]).args(options);
        // ffmpeg never sees the name, so cannot take it for a URL, an option or a line of its log.
        command.stdin(File::open(self.path)?);
        command.args(["-f", self.container.into(), "-i", "file:/dev/stdin"]);
        command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        Ok(command)
    }

    fn video_command(
        &self,
        as_rgb: bool,
        rate_option: &str,
        decoder: Option<&str>,
    ) -> ReadResult<Command> {
        let (most_pixels, decoder) =
            (VIDEO_PIXELS.to_string(), decoder.iter().flat_map(|name| ["-c:v", name]));
        let options = ["-noautorotate", "-max_pixels", &most_pixels].into_iter().chain(decoder);
        let mut command = self.command(&Vec::from_iter(options))?;
        let filters = format!("format={},showinfo=checksum=0", pixels::accepted(as_rgb));
        command.args(["-map", &format!("0:V:{}", self.number), "-vf", &filters, "-noautoscale"]);
        // Passing frames through is what keeps a variable rate from dropping or repeating any.
        command.args([rate_option, "passthrough", "-f", "rawvideo", "-"]);
        Ok(command)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct VideoStream {
    codec: String,
    /// Whether it keeps alpha beside its frames.
    has_alpha: bool,
    pub viewing: Viewing,
}

/// A running ffmpeg. Dropping it ends the process.
pub struct FfmpegProcess {
    child: Child,
    output: ChildStdout,
    log_lines: Receiver<LogLine>,
    pub streams: Vec<VideoStream>,
    pub sound_tracks: usize,
    format: Option<String>,
    buffer: Vec<u8>,
}

impl FfmpegProcess {
    pub fn for_video(wanted: Stream, as_rgb: bool) -> ReadResult<Self> {
        let mut rate_option = "-fps_mode";
        let mut first = Self::spawn(wanted.video_command(as_rgb, rate_option, None)?);
        if first.as_ref().is_err_and(|error| error.0.contains("Unrecognized option 'fps_mode'")) {
            // Its name before ffmpeg 5.1.
            rate_option = "-vsync";
            first = Self::spawn(wanted.video_command(as_rgb, rate_option, None)?);
        }
        let first = first?;
        // ffmpeg's own decoders of these codecs leave the alpha out.
        let decoder = match first.streams.get(wanted.number).map(|it| (&it.codec, it.has_alpha)) {
            Some((codec, true)) if codec == "vp8" => "libvpx",
            Some((codec, true)) if codec == "vp9" => "libvpx-vp9",
            _ => return Ok(first),
        };
        drop(first);
        Self::spawn(wanted.video_command(as_rgb, rate_option, Some(decoder))?)
    }

    /// Every kind of sample fits in 64 bits, and the AU format has a short header that is made for pipes.
    pub fn for_sound(wanted: Stream) -> ReadResult<Self> {
        // The decoders of lossy sound round in another way with each instruction set.
        let mut command = wanted.command(&["-cpuflags", "0"])?;
        command.args(["-map", &format!("0:a:{}", wanted.number), "-map_metadata", "-1"]);
        command.args(["-c:a", "pcm_f64be", "-f", "au", "-"]);
        Self::spawn(command)
    }

    /// Reads the whole sound. It has 32-bit samples unless those would lose something.
    pub fn sound(&mut self) -> ReadResult<Frame> {
        let (mut header, mut scalar, mut bytes) = ([[0; 4]; 6], Scalar::F32, Vec::new());
        if self.output.read_exact(header.as_flattened_mut()).is_err() {
            return self.finish().and(Err(error!("its sound has no samples")));
        }
        let [_, start, _, _, rate, channels] = header.map(u32::from_be_bytes);
        io::copy(&mut (&mut self.output).take(start.saturating_sub(24).into()), &mut io::sink())?;
        let mut piece = Vec::new();
        while (&mut self.output).take(1 << 20).read_to_end(&mut piece)? > 0 {
            let samples = || piece.as_chunks().0.iter().map(|&it| f64::from_be_bytes(it));
            if scalar == Scalar::F32
                && samples().any(|it| f64::from(it as f32) != it && !it.is_nan())
            {
                (bytes, scalar) = (
                    scalar.decode(&bytes).into_iter().flat_map(f64::to_le_bytes).collect(),
                    Scalar::F64,
                );
            }
            match scalar {
                Scalar::F32 => bytes.extend(samples().flat_map(|it| (it as f32).to_le_bytes())),
                _ => bytes.extend(samples().flat_map(f64::to_le_bytes)),
            }
            limits::tensor(&[bytes.len()], 1)?;
            piece.clear();
        }
        self.finish()?;
        ensure!(rate > 0 && channels > 0 && !bytes.is_empty(), "its sound has no samples");
        let shape = vec![bytes.len() / scalar.size() / channels as usize, channels as usize];
        Ok(Frame { form: Form { kind: FrameKind::Sound(rate), scalar, shape }, bytes })
    }

    /// Starts ffmpeg, and returns once it has described its input.
    fn spawn(mut command: Command) -> ReadResult<Self> {
        tracing::debug!(?command, "decoding");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => error!(
                "video and sound need ffmpeg, and there is none on PATH; install it, for example with \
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

        let (streams, sound_tracks, format, buffer) = Default::default();
        let mut process = Self { child, output, log_lines, streams, sound_tracks, format, buffer };
        loop {
            match process.log_lines.recv() {
                Ok(LogLine::Video(codec, viewing)) => {
                    process.streams.push(VideoStream { codec, has_alpha: false, viewing })
                }
                Ok(LogLine::Sound) => process.sound_tracks += 1,
                Ok(LogLine::Alpha) => {
                    process.streams.last_mut().into_iter().for_each(|it| it.has_alpha = true)
                }
                Ok(LogLine::Rotation(degrees)) => process
                    .streams
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.viewing.rotation = degrees),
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
        error!("{NO_SUCH_STREAM}")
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
    Video(String, Viewing),
    Sound,
    /// The stream that was named last is to be turned by this many degrees.
    Rotation(i32),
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
        if text.contains(": Audio: ") {
            return Some(LogLine::Sound);
        }
        let (_, details) = text.split_once(": Video: ")?;
        return Some(LogLine::Video(
            details.split([' ', ',']).next()?.to_owned(),
            Viewing::described_as(details),
        ));
    }
    let (key, value) = text.split_once(':')?;
    if key.replace(' ', "").eq_ignore_ascii_case("displaymatrix") {
        let degrees: f64 =
            value.trim().strip_prefix("rotation of ")?.split(' ').next()?.parse().ok()?;
        return Some(LogLine::Rotation((degrees.round() as i32).rem_euclid(360)));
    }
    (key.trim().eq_ignore_ascii_case("alpha_mode") && value.trim() == "1").then_some(LogLine::Alpha)
}

#[cfg(test)]
#[path = "../../../../tests/unit/frames/ffmpeg_log.rs"]
mod tests;
