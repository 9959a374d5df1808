//! Several sessions in one process.

use serde_json::{Value, json};
use tch::Tensor;
use tch::kind::{FLOAT_CPU, INT64_CPU};
use tempfile::TempDir;

use super::*;
use crate::Generator;
use crate::protocol::EVENTS_FILE;

/// A process has one active session and one default generator, so these tests run one by one.
static PROCESS: Mutex<()> = Mutex::new(());

/// A trial's folder, with a session that records into it.
struct Trial(TempDir);

impl Trial {
    fn begin(extra: &Value) -> Result<(Self, Session, Arc<Events>)> {
        let folder = tempfile::tempdir()?;
        let mut plan = json!({"protocol": 1, "args": {}, "device": "cpu", "seeds": [],
            "watch": true, "self_test": false, "interventions": []});
        plan.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let events = Events::beside(&folder.path().join("plan.json"))?;
        let session =
            Session::begin(&serde_json::from_value(plan)?, &events, Language::TorchScript)?;
        Ok((Self(folder), session, events))
    }

    fn run<T>(extra: &Value, render: impl FnOnce() -> T) -> (Self, T) {
        // Every session finds the default generator as a new process would: seeded and unused.
        tch::manual_seed(0);
        let (trial, session, events) = Self::begin(extra).unwrap();
        let output = render();
        session.end().unwrap();
        events.end(0.0);
        (trial, output)
    }

    fn events(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.0.path().join(EVENTS_FILE)).unwrap();
        let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|event| event["event"] != "clock").collect()
    }

    fn all(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["event"] == kind).collect()
    }

    fn op_records(&self) -> Vec<u8> {
        std::fs::read(self.0.path().join("ops/harness")).unwrap()
    }
}

fn draw() -> Vec<f32> {
    Tensor::randn([4], FLOAT_CPU).try_into().unwrap()
}

fn render() -> [Vec<f32>; 2] {
    tch::manual_seed(7);
    let mut generator = Generator::new(tch::Device::Cpu).unwrap();
    generator.manual_seed(8).unwrap();
    [draw(), generator.scope(draw)]
}

#[test]
fn a_second_session_records_what_the_first_did_and_nothing_is_recorded_between_them() {
    let _lock = PROCESS.lock();
    let (first, output) = Trial::run(&json!({}), render);
    let recorded = first.events();
    assert_eq!(render(), output);
    let (second, again) = Trial::run(&json!({}), render);

    assert_eq!((first.all("draw").len(), first.all("gap").len()), (2, 0));
    assert_eq!(first.events(), recorded);
    // This covers the ids of streams, the numbers of generators and the count of lines.
    assert_eq!(second.events(), recorded);
    assert_eq!(again, output);
}

#[test]
fn a_plan_holds_for_its_own_session_alone() {
    let _lock = PROCESS.lock();
    let (plain, output) = Trial::run(&json!({}), render);
    let other_values = json!({"stream": plain.all("draw")[0]["stream"], "chain": null,
        "values": {"from": "key", "salt": 1, "pick": "any"}});
    let (changed, altered) =
        Trial::run(&json!({"interventions": [other_values], "describe": true}), render);
    assert!(altered[0] != output[0] && altered[1] == output[1]);
    assert!(changed.all("draw")[0]["noise"].is_string());

    let (unwatched, unaltered) = Trial::run(&json!({"watch": false}), render);
    assert_eq!((unwatched.all("draw").len(), unaltered), (0, output));
    assert_eq!(Trial::run(&json!({}), render).0.events(), plain.events());
}

fn values_at(percentile: u8) -> Value {
    json!({"from": "key", "salt": 1, "pick": {"each_value": percentile}})
}

/// A plan that sends every unseeded draw to a percentile.
fn unseeded_at(percentile: u8) -> Value {
    json!({"unseeded": {"values": values_at(percentile), "only_while_loading": false}})
}

fn altered(trial: &Trial) -> Vec<bool> {
    trial.all("draw").iter().map(|draw| draw["altered"] == true).collect()
}

#[test]
fn the_wildcard_gives_unseeded_draws_what_an_intervention_would_and_yields_to_one() {
    let _lock = PROCESS.lock();
    let both = || (draw(), render());
    let (covered, output) = Trial::run(&unseeded_at(100), both);
    assert_eq!(altered(&covered), [true, false, false]);
    assert!(output.0.iter().all(|&value| value > 2.0));
    let streams = covered.all("stream");
    assert!(streams[0]["entropy"] == true && streams[1]["entropy"] == false);

    let named = json!([{"stream": streams[0]["id"], "chain": null, "values": values_at(100)}]);
    let mut plan = unseeded_at(0);
    plan["interventions"] = named;
    assert_eq!(Trial::run(&plan, both).1, output);
}

#[test]
fn a_wildcard_for_the_loading_ends_at_the_first_call() {
    let _lock = PROCESS.lock();
    let plan = json!({"unseeded": {"values": values_at(0), "only_while_loading": true}});
    let (trial, _) = Trial::run(&plan, || {
        draw();
        with_recorder(Recorder::note_call);
        draw()
    });
    assert_eq!(altered(&trial), [true, false]);
}

#[test]
fn a_large_unseeded_draw_is_an_ordinary_one_with_a_rare_value() {
    let _lock = PROCESS.lock();
    let noise = || Tensor::rand([32, 32], FLOAT_CPU);
    let [low, high] = [0, 100].map(|end| Trial::run(&unseeded_at(end), noise).1);
    assert!(low.min().double_value(&[]) < 2e-5 && high.max().double_value(&[]) > 1.0 - 2e-5);
    assert!((low.mean(None).double_value(&[]) - 0.5).abs() < 0.05);
    assert_eq!(Trial::run(&unseeded_at(0), noise).1, low);

    let hits = || Tensor::full([1000], 0.001, FLOAT_CPU).bernoulli().sum(None).int64_value(&[]);
    let [fewest, most] = [0, 100].map(|end| Trial::run(&unseeded_at(end), hits).1);
    assert!(fewest == 0 && most >= 4);
}

#[test]
fn later_large_draws_and_those_replaced_by_state_get_an_ordinary_redraw() {
    let _lock = PROCESS.lock();
    let draws = |count| (0..count).map(|_| Tensor::rand([32, 32], FLOAT_CPU)).collect::<Vec<_>>();
    let run = |count, from: &str, pick: Value| {
        let plan = json!({"unseeded": {"values": {"from": from, "salt": 1, "pick": pick},
            "only_while_loading": false}});
        Trial::run(&plan, || draws(count).pop()).1
    };
    for (count, from) in [(11, "key"), (1, "state")] {
        assert_eq!(run(count, from, json!({"whole_draw": 0})), run(count, from, json!("any")));
    }
}

#[test]
fn the_lowest_pick_of_a_wide_range_has_many_divisors() {
    let _lock = PROCESS.lock();
    for (low, high) in [(0, 1 << 31), (-(1 << 40), 0), (i64::MIN, i64::MAX)] {
        let draw = || Tensor::randint_low(low, high, [2], INT64_CPU);
        let picked: Vec<i64> = Trial::run(&unseeded_at(0), draw).1.try_into().unwrap();
        let bottom = low..low + (high / 50 - low / 50);
        assert!(picked.iter().all(|number| number % 600 == 0 && bottom.contains(number)));
    }
    let narrow = || Tensor::randint_low(7, 20, [], INT64_CPU).int64_value(&[]);
    assert_eq!(Trial::run(&unseeded_at(0), narrow).1, 7);
}

#[test]
fn flags_are_held_during_a_session_and_put_back_after_it() {
    let _lock = PROCESS.lock();
    tch::set_num_threads(2);
    let settings = || (tch::get_num_threads(), tap::settings(false).unwrap());
    let before = settings();
    let flags = json!({"flags": ["single-thread", "deterministic-algorithms", "math-attention",
        "fill-uninitialized-memory", "cudnn-deterministic", "cudnn-benchmark-off", "tf32-off",
        "reduced-precision-off", "mkldnn-off", "mkldnn-deterministic", "nccl-fixed"]});
    let (trial, during) = Trial::run(&flags, || {
        tch::set_num_threads(3);
        settings()
    });
    assert_eq!((during.0, &*during.1["deterministic_algorithms"]), (1, "true"));
    assert_eq!([&during.1["reduced_bf16_sums"], &during.1["mkldnn"]], ["false"; 2]);
    assert_eq!(trial.all("reset")[0]["flag"], "single-thread");
    assert_eq!(settings(), before);
}

#[test]
fn each_session_records_its_own_ops_once() {
    let _lock = PROCESS.lock();
    let locate = json!({"locate": {"ignored": [], "scratch_ops": [], "scratch_arguments": []}});
    let (first, _) = Trial::run(&locate, render);
    let records = first.op_records();
    render();
    let (second, _) = Trial::run(&locate, render);
    assert!(!records.is_empty());
    assert_eq!([first.op_records(), second.op_records()], [records.clone(), records]);
}

#[test]
fn a_draw_between_sessions_is_a_gap_in_the_next() {
    let _lock = PROCESS.lock();
    Trial::run(&json!({}), || tch::manual_seed(7));
    draw();
    let (trial, session, _) = Trial::begin(&json!({})).unwrap();
    session.end().unwrap();
    assert_eq!((trial.all("gap").len(), trial.all("draw").len()), (1, 0));
}

#[test]
fn sessions_do_not_nest_and_one_that_failed_does_not_block_the_next() {
    let _lock = PROCESS.lock();
    let (outer, _) = Trial::run(&json!({}), || {
        let error = Trial::begin(&json!({})).err().unwrap();
        assert!(error.to_string().contains("another session"));
        draw()
    });
    assert_eq!(outer.all("draw").len(), 1);

    assert!(Trial::begin(&json!({"flags": ["no-such-flag"]})).is_err());
    let (failed, session, _) = Trial::begin(&json!({})).unwrap();
    drop(session);
    assert_eq!(Trial::run(&json!({}), draw).0.all("draw").len(), 1);
    assert!(failed.all("draw").is_empty() && failed.all("environment").is_empty());
}
