//! `--concurrent`. No route here is slow, so its requests overlap only if they are made to.

use super::{check_plain, check_route, finding, gunicorn, table, uvicorn};
use crate::run::Run;

fn at_once(server: &str, route: &str) -> Run {
    check_route(server, route, &["--concurrent", "2"])
}

table! { in_uvicorn by |name| at_once(&uvicorn("--loop asyncio"), name);
    locked: "seed-sensitive" in 2;
    has_a_deadline: "seed-sensitive" in 2;
    refuses_while_busy: "inconclusive" in 2;
    cache_hides_the_race: "seed-sensitive" in 2, "request-race" at "";
    races_late: "seed-sensitive" in 2, "request-race" at "random.randbytes";
    crashes_beside_another: "seed-sensitive" in 2, "request-race" at "queue.pop()";
    shared_setting: "seed-sensitive" in 2, "request-race" at "Random(seed)";
    shared_step: "seed-sensitive" in 2, "request-race" at "";
    awaits_between: "seed-sensitive" in 2, "request-race" at "random.randbytes";
}

#[test]
fn requests_that_share_a_generator_are_sent_at_once_without_being_asked() {
    let run = check_route(&uvicorn(""), "global_generator", &[]);
    assert!(run.code == 1 && finding(&run, "request-race")["site"].is_object(), "{run:#?}");
}

#[test]
fn tasks_of_uvloop_are_made_to_overlap_too() {
    let run = at_once(&uvicorn("--loop uvloop"), "awaits_between");
    run.assert_answer("seed-sensitive", &[("request-race", "random.randbytes")]);
}

#[test]
fn a_race_is_found_though_each_request_could_have_a_worker_to_itself() {
    let run = at_once(&gunicorn(""), "global_generator");
    assert_eq!(run.code, 1, "{run:#?}");
    assert!(finding(&run, "request-race")["related"].to_string().contains("random.seed(seed)"));
}

#[test]
fn a_server_that_takes_one_request_at_a_time_passes_and_says_so() {
    let run = check_route(&uvicorn(""), "blocks", &["--concurrent", "3"]);
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.json()["not_tested"].to_string().contains("one at a time"), "{run:#?}");
}

#[test]
fn a_shared_scheduler_of_diffusers_is_a_race_with_equal_draws() {
    let run = check_plain("one_scheduler", &["--concurrent", "2"]);
    let message = finding(&run, "request-race")["message"].to_string();
    assert!(run.code == 1 && message.contains("the draws are equal"), "{run:#?}");
}
