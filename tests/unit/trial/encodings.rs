//! Videos that differ, with equal and with other frames given to their encoder.

use serde_json::json;

use super::{EncodedVideo, FirstEncodings};
use crate::frames::Label;
use crate::judge::tests::invented::fingerprint;
use crate::protocol::Id;
use crate::trace::Trace;
use crate::trial::{Spec, Trial};

/// A trial with a video of 3 bytes and a picture, whose encoder was `given` something and wrote `bytes`.
fn trial(number: usize, given: u64, bytes: u64, values: [u8; 2]) -> Trial {
    let folder = tempfile::tempdir().unwrap();
    let labels = [("a.mp4", "abc"), ("b.png", "abcde")].map(|(name, contents)| {
        let path = folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        Label { file: path.to_str().unwrap().into(), name: None, index: None }
    });
    let event = json!({"event": "encoded", "codec": "libx264", "bytes": bytes, "given": Id(given), "chain": Id(1)});
    let (trace, frames) =
        (Trace::read(event.to_string().as_bytes()).unwrap(), values.map(fingerprint));
    let encoded = EncodedVideo::find(&trace, &frames, &labels);
    Trial { encoded, ..Trial::new(number, Spec::default(), trace, frames.into(), 0.0) }
}

/// The frames that still differ from the first trial's, and the trial that the video is said to repeat.
fn settled(given: u64, bytes: u64, values: [u8; 2]) -> (Vec<usize>, Option<usize>) {
    let (mut first, mut later) = (trial(1, 7, 3, [1, 2]), trial(2, given, bytes, values));
    let mut encodings = FirstEncodings::default();
    encodings.settle(&mut first);
    encodings.settle(&mut later);
    (
        first.differs_from(&later).iter().collect(),
        later.encoded.first().and_then(|video| video.repeats),
    )
}

#[test]
fn only_a_video_of_equal_frames_that_is_as_its_encoder_left_it_counts_as_the_first() {
    assert_eq!(settled(7, 3, [9, 2]), (vec![], Some(1)));
    assert_eq!(settled(7, 3, [1, 2]), (vec![], None));
    assert_eq!(settled(7, 3, [9, 9]), (vec![1], Some(1)));
    assert_eq!(settled(8, 3, [9, 2]), (vec![0], None));
    assert_eq!(settled(7, 4, [9, 2]), (vec![0], None));
}
