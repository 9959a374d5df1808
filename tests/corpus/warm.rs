//! Each Python renderer with a known answer gets the same verdict and lines warm as fresh.

use crate::answers::Answer;
use crate::programs::script;
use crate::scene::Scene;
use crate::{numpy, torch, weights};

fn assert_warm_as_fresh(answers: &[Answer]) {
    let mut differing = Vec::new();
    for Answer { file, renderer, .. } in answers {
        let target = format!("{}:{renderer}", script(file));
        let [warm, fresh] = [&[][..], &["--fresh"]]
            .map(|more| Scene::new().check_target(&[&["--call", &*target], more].concat()));
        if fresh.json().get("error").is_some() {
            // It writes files of its own, and so can only be a command.
            assert!(fresh.stderr.contains("no frames"), "{fresh:#?}");
            continue;
        }
        println!("{renderer}: {} loads, and {} fresh", warm.loads(), fresh.loads());
        let [warm, fresh] = [warm, fresh].map(|it| it.answer_but_for_call_order());
        differing.extend((warm != fresh).then(|| format!("{renderer}: {warm:?}, not {fresh:?}")));
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn with_numpy() {
    assert_warm_as_fresh(numpy::faults::ANSWERS);
}

#[test]
fn by_luck() {
    assert_warm_as_fresh(numpy::luck::ANSWERS);
}

#[test]
fn with_torch() {
    assert_warm_as_fresh(torch::newest::ANSWERS);
}

#[test]
fn with_weights() {
    assert_warm_as_fresh(weights::eager::ANSWERS);
}

#[test]
fn compiled() {
    assert_warm_as_fresh(weights::compiled::ANSWERS);
}
