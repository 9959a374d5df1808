//! How much a run directory holds.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;

use crate::run::Run;
use crate::scene::Scene;

/// How many distinct files with this ending the trials have.
fn stored(scene: &Scene, ending: &str) -> usize {
    let entries = walkdir::WalkDir::new(scene.path("run/trials")).into_iter().flatten();
    let files = entries.filter(|it| it.path().extension().is_some_and(|own| own == ending));
    HashSet::<_>::from_iter(files.map(|it| it.path().metadata().unwrap().ino())).len()
}

#[test]
fn a_pass_keeps_one_output_for_each_seed_and_can_still_be_shown_and_compared() {
    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["check"], "marked"));
    assert_eq!((run.code, run.renders()), (0, 4), "{run:#?}");
    assert_eq!((stored(&scene, "npy"), stored(&scene, "png")), (2, 0));

    std::fs::rename(scene.path("run"), scene.path("moved")).unwrap();
    assert_eq!(scene.run(&["report", "moved", "--html=page.html"]).code, 0);
    assert!(scene.read("page.html").matches("data:image/").count() >= 9);

    scene.replace("slow.py", "/ 1000", "/ 1001");
    for _time in 0..2 {
        assert_eq!(Run::of(&mut scene.on_command(&["check"], "marked")).code, 0);
    }
    assert_eq!(scene.renders(), 8);
    assert_eq!(scene.run(&["diff", "moved", "run"]).code, 1);
    assert_eq!(scene.run(&["diff", "moved", "run", "--tolerance=0.001"]).code, 0);
}

#[test]
fn a_frame_that_the_seeds_share_is_stored_once() {
    let scene = Scene::new();
    scene.frames("given", 0..3);
    let script = "cp given/0.png $1/0.png; cp given/$((1 + $0 % 2)).png $1/1.png";
    scene.check(&["--run-dir=run"], &["sh", "-c", script, "{seed}", "{out}"]);
    assert_eq!(stored(&scene, "png"), 3);
}

#[test]
fn a_file_that_a_render_moved_to_its_output_is_never_deleted_as_a_duplicate() {
    // The second is what `mv` does between two file systems.
    for moving in ["mv $f $1/0.png", "cp -p $f $1/0.png; rm $f"] {
        let scene = Scene::new();
        scene.frames("queue", [1; 8]);
        let script = format!("f=queue/$(ls queue | head -1); {moving}");
        let run = scene.check(&["--run-dir=run"], &["sh", "-c", &script, "{seed}", "{out}"]);
        assert_eq!(stored(&scene, "png"), run.renders());
        scene.run(&["clean", "run"]);
        assert_eq!(stored(&scene, "png"), run.renders());
    }
}
