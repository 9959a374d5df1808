//! Early answers, and the reports of checks that are stopped.

use super::suspects;
use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

#[test]
fn a_lead_follows_the_first_render_and_the_verdict_comes_before_the_search() {
    let scene = Scene::slow();
    let run = scene.interrupt_in(2, &mut scene.on_command(&["check"], "leaky"));
    assert!(run.stderr.contains("not yet proved: noise at slow.py:"), "{run:#?}");
    assert!(run.stderr.contains("comes from a generator that nothing seeded"));
    assert_eq!((run.code, &run.json()["verdict"]), (130, &"inconclusive".into()));
    assert!(suspects(&run)[0].starts_with("frames +="));

    let run = scene.interrupt_in(8, &mut scene.on_command(&["check"], "leaky"));
    assert!(run.stderr.contains("proved: seed-leaky"), "{run:#?}");
    let report = run.json();
    assert_eq!([&report["verdict"], &report["stopped"]], ["seed-leaky", "interrupt"]);
    assert_eq!((run.code, &report["exit_code"]), (130, &1.into()));
}

#[test]
fn trace_gives_the_same_lead_and_none_for_a_sound_renderer() {
    for (name, lead) in [("overwritten", Some("replaces the seed with 7")), ("sound", None)] {
        let scene = Scene::slow();
        let words = [&python(), "slow.py", name, "{seed}", "{out}"];
        let run = Run::of(&mut scene.probing(&["trace"], &words));
        assert_eq!(run.stdout.contains("not yet proved: "), lead.is_some(), "{run:#?}");
        assert!(run.stdout.contains(lead.unwrap_or_default()));
    }
}

#[test]
fn a_bound_fails_a_proved_fault_with_its_suspects_and_passes_nothing() {
    let scene = Scene::slow();
    let run =
        Run::of(&mut scene.on_command(&["check", "--max-renders=3", "--html=page.html"], "leaky"));
    assert_eq!((run.code, scene.renders(), suspects(&run).len()), (1, 3, 3), "{run:#?}");
    assert_eq!(run.json()["stopped"], "max-renders");
    assert!(
        scene.read("page.html").contains("a fault is proved") && run.stderr.contains("--run-dir")
    );
    assert_eq!(scene.run(&["report", "run", "--json"]).json(), run.json());
    assert_eq!(scene.run(&["report", "run", "--expect=inconclusive"]).code, 4);
    scene.run(&["diff", "run", "run"]).assert_error(2, &["stopped early"]);

    // Its seeds agree, which proves nothing until the noise has had other values.
    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["check", "--max-renders=3"], "overwritten"));
    assert_eq!((run.code, &run.json()["verdict"]), (4, &"inconclusive".into()));
    assert!(suspects(&run).contains(&"numpy.random.seed(7)".to_owned()));
    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["check", "--max-renders=4"], "overwritten"));
    assert_eq!(
        (run.code, &run.json()["verdict"], suspects(&run).len()),
        (1, &"seed-ignored".into(), 2)
    );

    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["check", "--max-renders=3"], "sound"));
    assert_eq!((run.code, run.json().get("stopped")), (0, None));
}

#[test]
fn the_time_bound_ends_a_render_that_is_under_way() {
    let scene = Scene::slow();
    scene.write("__pycache__/hang-1", "");
    let run = Run::of(&mut scene.on_command(&["check", "--max-time=1"], "sound"));
    run.assert_error(4, &["`--max-time` ran out before any render"]);

    let scene = Scene::new();
    let words = ["sh", "-c", "[ $0 = 0 ] && sleep 600; echo $0", "{seed}"];
    let run = scene.check(&["--stdout", "--max-time=3"], &words);
    assert_eq!((run.code, &run.json()["stopped"], run.renders()), (4, &"max-time".into(), 1));
}

#[test]
fn a_late_error_keeps_what_was_proved_and_the_check_goes_on_after_it() {
    let scene = Scene::slow();
    scene.write("__pycache__/fail-7", "");
    let run = Run::of(&mut scene.on_command(&["check"], "leaky"));
    run.assert_error(3, &["was killed by SIGKILL"]);
    let report = run.json();
    assert_eq!([&report["verdict"], &report["stopped"]], ["seed-leaky", "error"]);
    assert!(report["error"].as_str().unwrap().contains("SIGKILL") && run.renders() == 6);
    assert_eq!(scene.run(&["report", "run", "--json"]).json(), report);

    let run = Run::of(&mut scene.on_command(&["check"], "leaky"));
    assert_eq!((run.code, scene.renders()), (1, run.renders() + 1));
}

#[test]
fn a_gate_that_is_stopped_writes_nothing_and_fails_only_for_what_is_proved() {
    let scene = Scene::slow();
    let record = ["record", "--baseline=b.toml", "--max-renders=3"];
    let run = Run::of(&mut scene.on_command(&record, "sound"));
    assert_eq!((run.code, scene.path("b.toml").exists()), (4, false), "{run:#?}");
    let run = Run::of(&mut scene.on_command(&record, "sound"));
    assert_eq!((run.code, scene.renders()), (0, run.renders()), "{run:#?}");

    scene.replace("slow.py", "* float(scale)", "* 2");
    for (tolerance, code) in [(&[][..], 1), (&["--tolerance=9"][..], 4)] {
        std::fs::remove_dir_all(scene.path("run")).unwrap();
        let verify = [&["verify", "--baseline=b.toml", "--max-renders=3"], tolerance].concat();
        let run = Run::of(&mut scene.on_command(&verify, "sound"));
        assert_eq!((run.code, &run.json()["stopped"]), (code, &"max-renders".into()), "{run:#?}");
    }
}

#[test]
fn a_budget_that_can_prove_nothing_is_refused() {
    let scene = Scene::slow();
    for (option, cause) in [
        ("--max-renders=2", "3 or more"),
        ("--max-renders=-1", "3 or more"),
        ("--max-time=0", "above 0"),
        ("--max-time=10m", "number of seconds"),
    ] {
        Run::of(&mut scene.on_command(&["check", option], "sound")).assert_error(2, &[cause]);
    }
    assert_eq!(scene.renders(), 0);
}
