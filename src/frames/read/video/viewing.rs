//! How a player is told to show a video. This changes what is seen, and none of the stored values.

/// A part that is none is not stated in the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Viewing {
    /// In degrees, from 0 up to 360.
    pub rotation: i32,
    pub range: Option<&'static str>,
    pub matrix: Option<String>,
}

impl Viewing {
    /// Reads ffmpeg's description of a stream, which has a part such as `yuv420p(tv, bt709)`.
    pub(super) fn described_as(details: &str) -> Self {
        let remarks =
            details.split_once(", yuv").and_then(|it| it.1.split_once(['(', ','])).map(|it| it.1);
        let remarks = remarks.and_then(|it| it.split_once(')')).map_or("", |it| it.0);
        let words = || remarks.split(", ");
        let range = words().find_map(|it| {
            [("tv", "limited"), ("pc", "full")].into_iter().find(|known| known.0 == it)
        });
        let is_matrix =
            |word: &&str| ["bt", "smpte", "fcc", "ycgco"].iter().any(|it| word.starts_with(it));
        let matrix = words().filter_map(|it| it.split('/').next()).find(is_matrix);
        // Two names for one matrix.
        let matrix = matrix.map(|it| it.replace("bt470bg", "bt601").replace("smpte170m", "bt601"));
        Self { rotation: 0, range: range.map(|it| it.1), matrix }
    }

    /// Each way in which `other` is shown otherwise: what, its two values, and whether both files
    /// state it. Players guess at what is not stated.
    pub fn changes_to(&self, other: &Self) -> Vec<(&'static str, [String; 2], bool)> {
        let both = |part: fn(&Self) -> Option<String>| [part(self), part(other)];
        let parts = [
            ("rotation", both(|it| Some(format!("{} degrees", it.rotation)))),
            ("range", both(|it| Some(it.range.unwrap_or("limited").to_owned()))),
            ("matrix", both(|it| it.matrix.clone())),
        ];
        let changed = parts.into_iter().filter(|(_, [ours, theirs])| ours != theirs);
        let in_words = |(what, values): (_, [Option<String>; 2])| {
            let is_stated = values.iter().all(Option::is_some);
            (what, values.map(|it| it.unwrap_or("not stated".to_owned())), is_stated)
        };
        changed.map(in_words).collect()
    }
}
