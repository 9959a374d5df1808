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

use super::super::flaw::{Decoded, Flaw, flaw};
use super::super::limits;
use super::log::{self, Event};
use super::pixels::{self, Pixels};
use super::{Colour, Container};
use crate::frames::frame::Frame;

/// How long a frame may wait in the pipe for its line in the log. If a later ffmpeg words that line
/// in another way, each side would otherwise wait for the other for ever.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub path: &'a Path,
    pub container: Container,
    pub colour: Colour,
    /// Among the video streams.
    pub stream: usize,
}

impl Request<'_> {
    fn command(&self, rate_option: &str, decoder: Option<&str>) -> Decoded<Command> {
        let filters = format!("format={},showinfo=checksum=0", pixels::accepted(self.colour));
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command.args(["-xerror", "-protocol_whitelist", "file", "-noautorotate"]);
        command.args(["-max_pixels", &limits::VIDEO_PIXELS.to_string()]);
        command.args(decoder.iter().flat_map(|name| ["-c:v", name]));
        // ffmpeg never sees the name, so none can be taken for a URL, an option or a line of its log.
        command.stdin(File::open(self.path)?);
        command.args(["-f", self.container.demuxer(), "-i", "file:/dev/stdin"]);
        command.args(["-map", &format!("0:V:{}", self.stream), "-vf", &filters, "-noautoscale"]);
        // Passing frames through is what keeps a variable rate from dropping or repeating any.
        command.args([rate_option, "passthrough", "-f", "rawvideo", "-"]);
        command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        Ok(command)
    }
}

pub struct Decoding {
    child: Child,
    output: ChildStdout,
    events: Receiver<Event>,
    /// Each video stream's codec, and whether it keeps alpha beside its frames.
    streams: Vec<(String, bool)>,
    format: Option<String>,
    buffer: Vec<u8>,
}

impl Decoding {
    pub fn start(request: Request) -> Decoded<Self> {
        let mut rate_option = "-fps_mode";
        let mut first = Self::spawn(request.command(rate_option, None)?);
        if first.as_ref().is_err_and(|flaw| flaw.0.contains("Unrecognized option 'fps_mode'")) {
            // Its name before ffmpeg 5.1.
            rate_option = "-vsync";
            first = Self::spawn(request.command(rate_option, None)?);
        }
        let first = first?;
        // ffmpeg's own decoders of these codecs leave the alpha out.
        let decoder = match first.streams.get(request.stream) {
            Some((codec, true)) if codec == "vp8" => "libvpx",
            Some((codec, true)) if codec == "vp9" => "libvpx-vp9",
            _ => return Ok(first),
        };
        drop(first);
        Self::spawn(request.command(rate_option, Some(decoder))?)
    }

    /// Returns once ffmpeg has described its input.
    fn spawn(mut command: Command) -> Decoded<Self> {
        tracing::debug!(?command, "decoding");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => flaw!(
                "video needs ffmpeg, and there is none on PATH; install it, for example with \
                 `apt install ffmpeg` or `conda install -c conda-forge ffmpeg`"
            ),
            _ => flaw!("ffmpeg does not start: {cause}"),
        })?;
        let (Some(output), Some(messages)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(flaw!("ffmpeg does not start: it has no pipes"));
        };
        // A larger pipe wakes both sides less often. The usual size works too.
        let _ = fcntl(&output, FcntlArg::F_SETPIPE_SZ(1 << 20));
        let (sender, events) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(messages).split(b'\n').map_while(Result::ok);
            let mut events = lines.filter_map(|line| log::parse(&String::from_utf8_lossy(&line)));
            events.try_for_each(|event| sender.send(event))
        });

        let (streams, format, buffer) = Default::default();
        let mut decoding = Self { child, output, events, streams, format, buffer };
        loop {
            match decoding.events.recv() {
                Ok(Event::Video(codec)) => decoding.streams.push((codec, false)),
                Ok(Event::Alpha) => {
                    decoding.streams.last_mut().into_iter().for_each(|it| it.1 = true)
                }
                Ok(Event::Mapping) => return Ok(decoding),
                Ok(Event::Error(words)) => return Err(complaint(&words)),
                Ok(Event::Frame { .. }) | Err(_) => {
                    decoding.finish()?;
                    return Err(flaw!("ffmpeg did not describe it; is this ffmpeg 4.4 or later?"));
                }
            }
        }
    }

    pub fn streams(&self) -> usize {
        self.streams.len()
    }

    /// A frame is logged before it is written, so the log says how much to read.
    pub fn next_frame(&mut self) -> Decoded<Option<Frame>> {
        let mut was_waiting = false;
        let (format, width, height) = loop {
            match self.events.recv_timeout(PATIENCE) {
                Ok(Event::Frame { format, width, height }) => break (format, width, height),
                Ok(Event::Error(words)) => return Err(complaint(&words)),
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish().map(|()| None),
                Err(RecvTimeoutError::Timeout) if was_waiting => {
                    return Err(flaw!("ffmpeg wrote a frame, and did not describe it in its log"));
                }
                Err(RecvTimeoutError::Timeout) => {
                    let mut output = [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)];
                    was_waiting = poll(&mut output, PollTimeout::ZERO) == Ok(1);
                }
            }
        };
        // ffmpeg would convert the later frames after it has logged them.
        if *self.format.get_or_insert_with(|| format.clone()) != format {
            return Err(flaw!("its pixel format changes part of the way through"));
        }
        let pixels = Pixels::of(&format, height, width)?;
        self.buffer.resize(pixels.length(), 0);
        if self.output.read_exact(&mut self.buffer).is_err() {
            self.finish()?;
            return Err(flaw!("ffmpeg wrote fewer frames than it decoded"));
        }
        Ok(Some(pixels.frame(&self.buffer)))
    }

    fn finish(&mut self) -> Decoded<()> {
        let unannounced = self.output.read(&mut [0])? > 0;
        if unannounced {
            return Err(flaw!("ffmpeg wrote more frames than it decoded"));
        }
        let status = self.child.wait()?;
        match self.events.iter().find(|event| matches!(event, Event::Error(_))) {
            Some(Event::Error(words)) => Err(complaint(&words)),
            _ if status.success() => Ok(()),
            _ => Err(flaw!("ffmpeg failed ({status})")),
        }
    }
}

impl Drop for Decoding {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// ffmpeg conceals damage and goes on, but a concealed frame is not the one that was rendered.
fn complaint(words: &str) -> Flaw {
    if words.contains("matches no streams") {
        flaw!("it has no video")
    } else if words.contains("ended prematurely") || words.contains("partial file") {
        Flaw::cut_off()
    } else if words.starts_with("Picture size") {
        flaw!(
            "it is over the limit of {} pixels for a frame of video: {words}",
            limits::VIDEO_PIXELS
        )
    } else {
        flaw!("ffmpeg says: {words}")
    }
}
