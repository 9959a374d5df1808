//! `sweep`: its statistics, its metrics, its journal and its launcher.

mod metrics;
mod resuming;
mod slurm;
mod statistics;

use std::process::Command;

use serde_json::Value;

use crate::run::{Run, wait_until};
use crate::scene::Scene;

const METRICS: [&str; 2] = ["--metrics", "{out}/m"];

impl Scene {
    /// Sweeps `train.sh SEED OUT`, whose metrics are in `OUT/m`.
    fn sweeping(&self, options: &[&str]) -> Command {
        let options = [&["sweep", "--json", "--repeats", "1"], &METRICS[..], options].concat();
        self.probing(&options, &["sh", "train.sh", "{seed}", "{out}"])
    }

    fn sweep(&self, options: &[&str]) -> Run {
        Run::of(&mut self.sweeping(options))
    }

    fn training(script: &str) -> Self {
        let scene = Self::new();
        scene.write("train.sh", script);
        scene
    }
}

fn metric(report: &Value, name: &str) -> Value {
    report["metrics"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_metric_never_shares_its_column_or_loses_its_row() {
    let scene = Scene::new();
    let script = "printf 'split,seed,error\\ncoco/val,1,2\\ncoco/test,3,4\\n' > {out}/rows.csv; \
        echo '{\"seed\": 77, \"error\": 1}' > {out}/own.json";
    for (file, columns) in [
        ("own.json", &["metric.seed", "metric.error"][..]),
        ("rows.csv", &["coco/val.error", "coco/test.error"]),
    ] {
        let options =
            ["--seeds", "1..3", "--csv", "all.csv", "--metrics", &format!("{{out}}/{file}")];
        scene.run(&[&["sweep"][..], &options, &["--", "sh", "-c", script, "{seed}"]].concat());
        let heading = scene.read("all.csv").lines().next().unwrap().to_owned();
        assert!(
            columns.iter().all(|column| heading.split(',').any(|it| it == *column)),
            "{heading}"
        );
    }
}
