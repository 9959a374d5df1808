//! A cache that was filled before the check is told from an input, and no file of the user's changes.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

const DRAW: &str = "start = np.random.default_rng(seed).random((32, 32))";

/// With stored latents, and a renderer that runs `if_missing` where they are not there.
fn scene_with(if_missing: &str) -> Scene {
    let scene = Scene::new();
    scene.floats("store/start.npy", "32, 32", &Vec::from_iter((0..1024_u16).map(f32::from)));
    scene.write("store/notes.txt", "approved");
    let source = format!(
        "import ctypes, os, sys\nimport numpy as np\nseed = int(sys.argv[1])\n\
         if os.path.exists('store/start.npy'):\n    start = np.load('store/start.npy')\n\
         else:\n    {if_missing}\nnp.save(sys.argv[2] + '/0.npy', np.sin(start))\n"
    );
    scene.write("r.py", source);
    scene
}

/// Checks the renderer behind these words, and asserts that the store is as it was.
fn check_behind(scene: &Scene, options: &[&str], wrapper: &[&str]) -> Run {
    let state = || {
        let files = fs::read_dir(scene.path("store")).unwrap().map(|entry| entry.unwrap().path());
        let mut all =
            Vec::from_iter(files.map(|path| {
                (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap())
            }));
        all.sort();
        all
    };
    let (before, python) = (state(), python());
    let words = [wrapper, &[&python, "r.py", "{seed}", "{out}"]].concat();
    let run = scene.check(&[&["--run-dir=run"], options].concat(), &words);
    assert!(state() == before, "the store has changed: {run:#?}");
    let mut trials = fs::read_dir(scene.path("run/trials")).unwrap();
    assert!(trials.all(|trial| !trial.unwrap().path().join("scratch").exists()));
    run
}

#[test]
fn latents_that_would_be_drawn_and_stored_again_are_a_cache() {
    let run =
        check_behind(&scene_with(&format!("{DRAW}; np.save('store/start.npy', start)")), &[], &[]);
    let finding = &run.json()["findings"][0];
    assert_eq!((&finding["code"], &finding["site"]["line"]), (&"cached-output".into(), &5.into()));
    assert_eq!((run.code, &run.json()["verdict"]), (1, &"inconclusive".into()));
}

#[test]
fn approved_latents_stay_an_input() {
    for if_missing in [DRAW, "sys.exit('no approved latents')"] {
        let run = check_behind(&scene_with(if_missing), &[], &[]);
        run.assert_answer("deterministic", &[]);
        assert_eq!(run.renders(), 4);
    }
}

#[test]
fn neither_native_code_nor_a_wrapper_can_act_on_a_file_that_is_hidden() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let scene = scene_with("ctypes.CDLL(None).unlink(b'store/notes.txt'); sys.exit(1)");
    let script = format!(
        "\"$@\" || {{ echo recovering; rm -r store; : > store/start.npy; curl -m 5 --noproxy '*' http://{address}/; }}"
    );
    check_behind(&scene, &[], &["sh", "-c", &script, "sh"]);
    assert!(scene.read("run/trials/04/log.txt").contains("recovering"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn latents_that_cannot_be_hidden_give_no_pass() {
    let run = check_behind(&scene_with(DRAW), &["--launcher=env"], &[]);
    assert_eq!(run.code, 4);
    assert!(
        run.json()["summary"].to_string().contains("store/start.npy may be a cache"),
        "{run:#?}"
    );
}
