//! The renders of one probe side by side, and the GPUs that they get.

use std::process::{Command, Stdio};

use super::steady_part;
use crate::programs::python;
use crate::run::{Run, wait_until};
use crate::scene::Scene;

impl Scene {
    /// Runs `command`, whose first renders end only once `count` have begun.
    pub fn run_at_once(&self, count: usize, command: &mut Command) -> Run {
        (1..=count).for_each(|render| self.write(format!("__pycache__/wait-{render}"), ""));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("they have all begun", || self.renders() >= count);
        (1..=count).for_each(|render| {
            std::fs::remove_file(self.path(format!("__pycache__/wait-{render}"))).unwrap()
        });
        child.wait_with_output().unwrap().into()
    }

    /// Has `command` find a driver that lists these models.
    fn with_gpus<'c>(&self, models: &[&str], command: &'c mut Command) -> &'c mut Command {
        let lines = (0..)
            .zip(models)
            .map(|(index, model)| format!("echo '{index}, GPU-a{index}, {model}'\n"));
        self.executable("bin/nvidia-smi", &format!("#!/bin/sh\n{}", String::from_iter(lines)));
        command.env(
            "PATH",
            format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()),
        )
    }
}

#[test]
fn a_sound_command_makes_its_three_renders_at_once_one_on_each_gpu() {
    let scene = Scene::slow();
    let mut check = scene.on_command(&["check", "--gpus=0,1,2"], "sound");
    let run = scene.run_at_once(3, scene.with_gpus(&["H100"; 3], &mut check));
    let mut log = Vec::from_iter(scene.read("renders.log").lines().map(str::to_owned));
    log.sort();
    assert_eq!((run.code, log), (0, ["0 1", "0 2", "5681 0"].map(String::from).into()), "{run:#?}");
}

#[test]
fn renders_at_once_give_the_report_of_renders_in_turn() {
    for (name, is_loaded) in
        [("leaky", false), ("overwritten", false), ("leaky", true), ("second_call_differs", true)]
    {
        let [in_turn, at_once] = ["--jobs=1", "--jobs=3"].map(|jobs| {
            let scene = Scene::slow();
            let on = if is_loaded { Scene::on_call } else { Scene::on_command };
            Run::of(&mut on(&scene, &["check", jobs], name))
        });
        assert_eq!(steady_part(&at_once), steady_part(&in_turn));
    }
    let scene = Scene::slow();
    let run = scene.run_at_once(2, &mut scene.on_call(&["check", "--jobs=2"], "sound"));
    assert_eq!((run.code, run.loads(), scene.renders()), (0, 2, 3));
}

#[test]
fn the_sides_of_a_comparison_run_at_once() {
    let scene = Scene::slow();
    let options = ["compare", "--json", "--jobs=4", "--vary=scale=1,1.0"];
    let mut compare =
        scene.probing(&options, &[&python(), "slow.py", "sound", "{seed}", "{out}", "{scale}"]);
    assert_eq!((scene.run_at_once(4, &mut compare).code, scene.renders()), (0, 4));
}

#[test]
fn renders_that_write_to_a_fixed_path_take_turns() {
    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["check", "--jobs=3"], "through_a_fixed_file"));
    assert!(run.stderr.contains("scratch.npy, so they are made again"), "{run:#?}");
    assert_eq!((run.code, run.renders()), (0, 3));

    let words = [
        "sh",
        "-c",
        "mkdir busy || exit 9; seq $0 7 99999 > out.txt; sleep 0.3; rmdir busy",
        "{seed}",
    ];
    let run = scene.check(&["--jobs=3", "--output=out.txt"], &words);
    assert!(run.stderr.contains("take turns") && run.code != 3, "{run:#?}");

    // The renders of the other seed would agree on this one's file, and the second would fail on its folder.
    for script in [
        "echo $0 > seed; sleep 2; md5sum < seed",
        "mkdir work && sleep 2 && rmdir work && echo $0 | md5sum",
    ] {
        let run = scene.check(&["--jobs=3", "--stdout"], &["sh", "-c", script, "{seed}"]);
        assert!(run.stderr.contains("take turns") && run.code == 0, "{run:#?}");
    }
}

#[test]
fn a_render_that_others_may_have_disturbed_unseen_is_never_blamed() {
    let (scene, elsewhere) = (Scene::new(), Scene::new());
    // The first render of this seed gives other frames, as if a neighbour had spoilt its scratch file.
    let script = "echo $0 | md5sum; [ $0 != $2 ] || ! mkdir $1 2> /dev/null || echo spoilt";
    let check = |seed: &str| {
        let mark = elsewhere.path(seed).display().to_string();
        scene.check(&["--jobs=3", "--stdout"], &["sh", "-c", script, "{seed}", &mark, seed])
    };
    let repeated = check("0");
    assert!(repeated.stderr.contains("take turns") && repeated.code == 0, "{repeated:#?}");
    let surveyed = check("5681");
    surveyed.assert_error(2, &["may have shared a file", "one render at a time"]);
    assert_eq!(surveyed.json()["verdict"], "inconclusive");
}

#[test]
fn a_seed_from_the_clock_is_not_hidden_by_renders_that_read_it_together() {
    let scene = Scene::new();
    let meeting = Scene::new();
    let script = "cd $1; touch began.$$; until [ $(ls began.* | wc -l) -ge 3 ]; do sleep 0.05; done; \
        [ -e time ] || date +%s > time; echo $0 $(cat time) | md5sum; \
        [ $(ls began.* | wc -l) -le 3 ] || date +%s";
    let run = scene.check(
        &["--jobs=3", "--stdout"],
        &["sh", "-c", script, "{seed}", &meeting.path(".").display().to_string()],
    );
    assert!(run.stderr.contains("may have read the same time"), "{run:#?}");
    assert_eq!(run.code, 1);
}

#[test]
fn a_renderer_that_varies_by_itself_is_not_taken_for_one_that_others_disturb() {
    let (scene, elsewhere) = (Scene::new(), Scene::new());
    // The three that begin at once are steady. Each later render has its own process id in it.
    let script = "cd $1; touch began.$$; until [ $(ls began.* | wc -l) -ge 3 ]; do sleep 0.05; done; \
        echo $0 | md5sum; [ $(ls began.* | wc -l) -le 3 ] || echo $$";
    let meeting = elsewhere.path(".").display().to_string();
    let run = scene.check(&["--jobs=3", "--stdout"], &["sh", "-c", script, "{seed}", &meeting]);
    assert_eq!((run.code, &run.json()["verdict"]), (1, &"nondeterministic".into()), "{run:#?}");
}

#[test]
fn gpus_that_are_missing_or_unlike_are_refused_before_any_render() {
    let scene = Scene::slow();
    for (models, cause) in [
        (&[][..], "there is no GPU 0"),
        (&["H100"], "there is no GPU 1; this machine has 0 (H100)"),
        (&["H100", "A100"], "only on one model of GPU"),
    ] {
        let mut check = scene.on_command(&["check", "--gpus=0,1"], "sound");
        Run::of(scene.with_gpus(models, &mut check)).assert_error(2, &[cause]);
    }
    assert_eq!(scene.renders(), 0);
}

#[test]
fn a_render_on_another_model_of_gpu_does_not_count() {
    let scene = Scene::slow();
    let check = |model| {
        let mut check =
            scene.on_command(&["check", "--launcher=env CUDA_VISIBLE_DEVICES=0"], "sound");
        scene.with_gpus(&[model], &mut check);
        check
    };
    scene.kill_in(3, &mut check("H100"));
    Run::of(&mut check("A100")).assert_error(2, &["render 3 ran on A100 and render 1 on H100"]);
    let run = Run::of(&mut check("H100"));
    assert_eq!((run.code, run.renders(), scene.renders()), (0, 3, 5), "{run:#?}");
}
