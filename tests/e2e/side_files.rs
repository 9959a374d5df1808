//! Archives, documents and files of unknown kinds beside the frames.

use serde_json::json;

use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

/// Checks a renderer that saves a seeded picture as `a.png`, and then runs `more`.
fn check(more: &str) -> Run {
    let program = format!(
        "import os, shutil, sys, tarfile, time, zipfile, numpy as np
from PIL import Image
os.chdir(sys.argv[2])
pixels = np.random.default_rng(int(sys.argv[1])).integers(0, 256, (9, 9, 3), 'uint8')
picture = Image.fromarray(pixels)
picture.save('a.png')
{more}"
    );
    Scene::new().check(&[], &[&python(), "-c", &program, "{seed}", "{out}"])
}

#[test]
fn they_are_named_and_stop_no_check() {
    let run = check(
        "picture.save('sheet.pdf')
with zipfile.ZipFile('pack.zip', 'w') as pack: pack.write('a.png')
with zipfile.ZipFile('notes.docx', 'w') as pack: pack.writestr('word/document.xml', '<a/>')
with tarfile.open('pack.tar', 'w') as pack: pack.add('a.png', 'BMW.png')
with tarfile.open('pack.tar.gz', 'w:gz') as pack: pack.add('a.png')
open('state.bin', 'wb').write(bytes(range(99)))",
    );
    run.assert_answer("seed-sensitive", &[]);
    let names = ["notes.docx", "pack.tar", "pack.tar.gz", "pack.zip", "sheet.pdf", "state.bin"];
    assert_eq!(run.json()["undecoded"], json!(names));
}

#[test]
fn the_time_in_a_zip_file_is_no_difference_and_its_members_are() {
    let pack = |member: &str| {
        check(&format!(
            "Image.linear_gradient('L').save('a.png')
with zipfile.ZipFile('pack.zip', 'w') as pack:
    pack.writestr(zipfile.ZipInfo('x', (2000 + os.getpid() % 99, 1, 1, 0, 0, 0)), {member})"
        ))
    };
    assert_eq!(pack("b'fixed'").json()["verdict"], "deterministic");
    assert_eq!(pack("np.random.bytes(400)").json()["verdict"], "seed-ignored");
}

#[test]
fn what_should_hold_frames_still_stops_a_check() {
    let cut = "np.savez(open(name, 'wb'), a=pixels); os.truncate(name, 200)";
    for (more, name, cause) in [
        (cut, "b.npz", "cut off"),
        (cut, "arrays.bin", "cut off"),
        ("shutil.copy('a.png', name); os.truncate(name, 60)", "b.png", "cut off"),
        ("open(name, 'wb').write(bytes(range(99)))", "b.jxl", "format is unknown"),
    ] {
        check(&format!("name = '{name}'; {more}")).assert_error(2, &[name, cause]);
    }
}

#[test]
fn hash_skips_an_archive_and_reads_a_zip_of_tensors_under_any_name() {
    let scene = Scene::new();
    scene.frames("out", [0]);
    scene.prepare("import shutil; shutil.move(shutil.make_archive('pack', 'zip', 'out'), 'out')");
    assert_eq!(scene.hash(&["out"])["skipped"]["files"], 1);
    for fixture in ["tensors/nested.pt", "tensors/packed.npz"] {
        scene.copy(fixture, "saved.zip");
        let expected = scene.hash(&[&crate::scene::written(fixture)]);
        assert_eq!(scene.hash(&["saved.zip"])["frames"], expected["frames"]);
    }
}
