//! The order in which people number things. Stored hash listings depend on it, so it is spelt out
//! here and not left to a library's next release.

use std::path::PathBuf;

/// Folder by folder, with numbers by their value and letters in either case together.
pub fn sort_paths(paths: &mut [PathBuf]) {
    // Names that differ only in case or in leading zeros keep this first order.
    paths.sort();
    paths.sort_by_cached_key(|path| Natural::of(&path.to_string_lossy()));
}

/// A name that sorts as people number things.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Natural(Vec<u8>);

impl Natural {
    pub fn of(name: &str) -> Self {
        let (name, mut key) = (name.to_lowercase(), Vec::new());
        for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
            match run[0] {
                // These go before all else: `a/` before `a-b/`, and `take.png` before `take-2.png`.
                b'/' => key.push(0),
                b'.' => key.push(1),
                b'0'..=b'9' => {
                    let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
                    key.extend([2, digits.len().min(255) as u8]);
                    key.extend(digits);
                }
                byte => key.push(byte),
            }
        }
        Self(key)
    }
}

#[cfg(test)]
#[path = "../../tests/unit/base/natural.rs"]
mod tests;
