//! A scratch folder of frames, in which `hash` and `diff` are run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use image::{Rgb, RgbImage};
use serde_json::Value;
use tempfile::TempDir;

use crate::run::{ROOT, Run, export_models, seedprobe};

/// A file that `tests/fixtures/frames` wrote.
pub fn written(name: &str) -> String {
    export_models();
    format!("{ROOT}/target/fixtures/frames/{name}")
}

/// A textured picture that is unlike that of any other number.
pub fn picture(number: u32) -> RgbImage {
    let value = |x: u32, y: u32, channel: u32| {
        blake3::hash(format!("{number} {} {} {channel}", x / 4, y / 4).as_bytes())
    };
    RgbImage::from_fn(
        32,
        24,
        |x, y| Rgb([0, 1, 2].map(|it| value(x, y, it).as_bytes()[0] / 2 + 64)),
    )
}

pub struct Scene(TempDir);

impl Scene {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With its folder made.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the one place in a file that has `old`.
    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert_eq!(text.matches(old).count(), 1, "{old} in {text}");
        self.write(name, text.replace(old, new));
    }

    pub fn copy(&self, fixture: &str, name: impl AsRef<Path>) {
        fs::copy(written(fixture), self.path(name)).unwrap();
    }

    /// Saves the pictures of these numbers as `0.png`, `1.png` and so on.
    pub fn frames(&self, folder: &str, numbers: impl IntoIterator<Item = u32>) {
        for (index, number) in numbers.into_iter().enumerate() {
            picture(number).save(self.path(format!("{folder}/{index}.png"))).unwrap();
        }
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut RgbImage)) {
        let mut picture = image::open(self.path(name)).unwrap().into_rgb8();
        change(&mut picture);
        picture.save(self.path(name)).unwrap();
    }

    pub fn npy(&self, name: &str, code: &str, shape: &str, bytes: &[u8]) {
        let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}\n");
        let length = (header.len() as u16).to_le_bytes();
        self.write(name, [b"\x93NUMPY\x01\0", &length[..], header.as_bytes(), bytes].concat());
    }

    pub fn floats(&self, name: &str, shape: &str, values: &[f32]) {
        self.npy(
            name,
            "<f4",
            shape,
            &Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes())),
        );
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = seedprobe(arguments);
        command.current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn hash(&self, arguments: &[&str]) -> Value {
        let run = self.run(&[&["hash", "--json"], arguments].concat());
        assert_eq!(run.code, 0, "{run:#?}");
        run.json()
    }

    /// Also checks that the exit code agrees with the report.
    #[track_caller]
    pub fn diff(&self, arguments: &[&str]) -> Value {
        let run = self.run(&[&["diff", "--json"], arguments].concat());
        assert_eq!(run.json()["same"], run.code == 0, "{run:#?}");
        assert_eq!(run.json()["exit_code"], run.code);
        run.json()
    }
}
