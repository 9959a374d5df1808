//! Starts ComfyUI apart from its user's files, and runs a workflow through its API.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Component, Path};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, thread};

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Body;
use ureq::http::Response;
use walkdir::WalkDir;

use super::client::Request;
use super::network;
use crate::base::{
    OnFile, Result, bail, decode, from_pythons_json, secrets, shown_path, write_json,
};
use crate::exec::finished_trial::{FinishedTrial, ProcessEnd, log_tail};
use crate::exec::interrupted;
use crate::protocol::SeedInput;
use crate::target::{Graph, SeedInputs, Target, Workflow};
use crate::trial::LOG_FILE;

/// The kinds of model that ComfyUI also looks for below its output folder.
const SAVED_MODELS: [&str; 5] = ["checkpoints", "clip", "diffusion_models", "loras", "vae"];
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// How long one answer of the API may take. A node can hold up its thread.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct ComfyUi {
    address: String,
    http: ureq::Agent,
    seeds: Option<SeedInputs>,
    /// Its folders for input, output and settings.
    _scratch: TempDir,
}

impl ComfyUi {
    /// Makes ComfyUI's folders within `folder`, and adds its options to `command`.
    pub fn prepare(
        target: &Target,
        workflow: &Workflow,
        folder: &Path,
        port: u16,
        has_cache: bool,
        command: &mut Command,
    ) -> Result<Self> {
        let scratch = tempfile::tempdir_in(folder).on_file("write to", folder)?;
        command.env("SEEDPROBE_COMFYUI", &workflow.comfyui);
        let is_on_cpu = target.device.as_ref().map_or(!target.may_have_gpu(), |it| it.is_cpu());
        command.current_dir(&workflow.comfyui).args(workflow.options_for(has_cache, is_on_cpu));
        for kind in ["input", "output", "temp", "user"] {
            let own = scratch.path().join(kind);
            fs::create_dir(&own).on_file("create", &own)?;
            copy_named_files(workflow, kind, &own)?;
            command.arg(format!("--{kind}-directory")).arg(own);
        }
        command.args(["--listen", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--disable-auto-launch", "--database-url", "sqlite:///:memory:"]);
        let models = scratch.path().join("models.yaml");
        write_json(&models, &models_below_output(workflow))?;
        command.arg("--extra-model-paths-config").arg(models);
        if let Some(index) = target.device.as_ref().and_then(|it| it.index()) {
            command.args(["--cuda-device", index]);
        }
        let (address, http) = (format!("http://127.0.0.1:{port}"), network::http(PATIENCE));
        Ok(Self { address, http, seeds: None, _scratch: scratch })
    }

    pub fn find_seeds(&mut self, workflow: &Workflow) -> Result<Vec<SeedInput>, String> {
        let classes =
            self.get("object_info").map_err(|it| format!("did not list its nodes: {it}"))?;
        let seeds = self.seeds.insert(SeedInputs::find(&workflow.graph, &classes));
        Ok(seeds.described(&workflow.graph))
    }

    /// Runs the workflow, and fetches the files that it saves. It ends as a client would.
    pub fn run(
        &self,
        workflow: &Workflow,
        trial: &FinishedTrial,
        (seed, folder): &Request,
        is_last: bool,
        limit: Option<Duration>,
    ) -> Result<ProcessEnd> {
        let spec = &trial.spec;
        let other = spec.reseeded_input.filter(|_| is_last);
        let fill = |seeds: &SeedInputs| seeds.fill(&workflow.graph, *seed, other);
        let mut graph = self.seeds.as_ref().map_or_else(|| workflow.graph.clone(), fill);
        spec.rerun_node.iter().filter(|_| is_last).for_each(|node| graph.rerun(node));
        let name = shown_path(&workflow.file);
        let failed = |cause: String| {
            let log = trial.folder.join(LOG_FILE);
            fs::write(&log, secrets::hide(&cause).as_ref()).on_file("write", &log)?;
            Ok(ProcessEnd::Exited(ExitStatus::from_raw(1 << 8)))
        };

        let reply = match self.queue(&graph) {
            Ok(reply) => reply,
            Err(cause) => return failed(cause.to_string()),
        };
        if let Some(causes) = objections(&reply) {
            let is_missing = reply["error"]["type"] != "prompt_outputs_failed_validation";
            let log = trial.server_log.as_ref().filter(|_| is_missing);
            let log = log.map(|it| log_tail(it)).unwrap_or_default();
            bail!("ComfyUI cannot run {name}: {causes}{log}");
        }
        let (id, started) = (reply["prompt_id"].as_str().unwrap_or_default(), Instant::now());
        let entry = loop {
            match self.get(&format!("history/{id}")) {
                Ok(mut history) if history[id].is_object() => break history[id].take(),
                _ if interrupted() => return Ok(ProcessEnd::Interrupted),
                Err(cause) => return failed(cause.to_string()),
                Ok(_) => match limit.filter(|&it| started.elapsed() > it) {
                    Some(limit) => return Ok(ProcessEnd::TimedOut(limit)),
                    None => thread::sleep(BETWEEN_LOOKS),
                },
            }
        };
        if entry["status"]["status_str"] != "success" {
            return failed(cause_of_failure(&entry));
        }
        // An id is drawn at random, so a later trial that pins that draw gets the same one.
        let forget = self.http.post(format!("{}/history", self.address));
        let _ = forget.send(json!({"delete": [id]}).to_string());
        let out = folder.join("out");
        if self.fetch_outputs(&entry, &out).on_file("fetch ComfyUI's output to", &out)? == 0 {
            bail!("{name} saves no file; add a node such as Save Image or Preview Image");
        }
        Ok(ProcessEnd::Exited(ExitStatus::default()))
    }

    fn get(&self, path: &str) -> io::Result<Value> {
        json_of(self.http.get(format!("{}/{path}", self.address)).call())
    }

    /// Without a `client_id`, the history leaves out the outputs that came from the cache.
    fn queue(&self, graph: &Graph) -> io::Result<Value> {
        let body =
            format!(r#"{{"client_id": "seedprobe", "prompt": {}}}"#, serde_json::to_string(graph)?);
        let request = self.http.post(format!("{}/prompt", self.address));
        json_of(request.content_type("application/json").send(body))
    }

    /// Names each file by its node and its place there, which are the same in every trial.
    fn fetch_outputs(&self, entry: &Value, out: &Path) -> io::Result<usize> {
        fs::create_dir_all(out)?;
        let mut count = 0;
        for (node, kinds) in entry["outputs"].as_object().into_iter().flatten() {
            let lists = kinds.as_object().into_iter().flatten().filter_map(|it| it.1.as_array());
            let is_saved = |it: &&Value| it["filename"].is_string() && it["type"] != "input";
            for (place, file) in lists.flatten().filter(is_saved).enumerate() {
                let text = |key| (key, file[key].as_str().unwrap_or_default());
                let request = self.http.get(format!("{}/view", self.address));
                let reply = request.query_pairs(["filename", "subfolder", "type"].map(text)).call();
                let reply = reply.map_err(ureq::Error::into_io)?;
                if !reply.status().is_success() {
                    return Err(io::Error::other(format!("node {node}: {}", reply.status())));
                }
                let stem = node.replace(|it: char| !it.is_alphanumeric(), "_");
                let ending = Path::new(text("filename").1).extension().unwrap_or_default();
                let path = out.join(format!("node-{stem}-{place}")).with_extension(ending);
                io::copy(&mut reply.into_body().into_reader(), &mut File::create(path)?)?;
                count += 1;
            }
        }
        Ok(count)
    }
}

/// Shows ComfyUI the models that its nodes have saved to the user's output folder, as it would see them
/// there. It reads this as YAML, of which JSON is a part.
fn models_below_output(workflow: &Workflow) -> Value {
    let output = workflow.users_folder("output");
    let folder = |kind: &str| (kind.to_owned(), output.join(kind).to_string_lossy().into());
    json!({"seedprobe": Value::Object(SAVED_MODELS.map(folder).into_iter().collect())})
}

fn json_of(reply: Result<Response<Body>, ureq::Error>) -> io::Result<Value> {
    let mut bytes = Vec::new();
    io::copy(&mut reply.map_err(ureq::Error::into_io)?.into_body().into_reader(), &mut bytes)?;
    Ok(from_pythons_json(&decode(&bytes))?)
}

/// Why ComfyUI refused a workflow. It runs the outputs that are valid, which would hide the others.
fn objections(reply: &Value) -> Option<String> {
    let words = |error: &Value| {
        let parts = ["message", "details"].map(|key| error[key].as_str().unwrap_or_default());
        parts.iter().filter(|it| !it.is_empty()).join(": ")
    };
    let mut causes = Vec::new();
    for (id, node) in reply["node_errors"].as_object().into_iter().flatten() {
        let class = node["class_type"].as_str().unwrap_or_default();
        let errors = node["errors"].as_array().into_iter().flatten();
        causes.extend(errors.map(|it| format!("node {id} ({class}): {}", words(it))));
    }
    if causes.is_empty() && reply["error"].is_object() {
        causes.push(words(&reply["error"]));
    }
    (!causes.is_empty()).then(|| causes.join("; "))
}

fn cause_of_failure(entry: &Value) -> String {
    let mut messages = entry["status"]["messages"].as_array().into_iter().flatten();
    let Some(error) = messages.rfind(|it| it[0] == "execution_error") else {
        return "ComfyUI stopped the workflow".to_owned();
    };
    let keys = ["node_id", "node_type", "exception_type", "exception_message"];
    let [id, class, kind, message] = keys.map(|key| error[1][key].as_str().unwrap_or_default());
    format!("node {id} ({class}) raised {kind}: {message}")
}

/// Copies the files and folders that the workflow names from the user's folder of this `kind`. A name
/// is in `input`, unless it ends in a mark such as ` [output]`.
fn copy_named_files(workflow: &Workflow, kind: &str, to: &Path) -> Result<()> {
    let from = workflow.users_folder(kind);
    let inputs = workflow.graph.texts();
    let texts = inputs.iter().map(|it| &*it.1);
    let mark = format!(" [{kind}]");
    let names = texts.filter_map(|it| it.strip_suffix(&mark).or((kind == "input").then_some(it)));
    let is_within = |name: &&str| {
        !name.is_empty()
            && Path::new(name).components().all(|it| matches!(it, Component::Normal(_)))
    };
    for name in names.filter(is_within) {
        let entries = WalkDir::new(from.join(name)).follow_links(true).into_iter().flatten();
        for file in entries.filter(|it| it.file_type().is_file()) {
            let copy = to.join(file.path().strip_prefix(&from).on_file("copy", file.path())?);
            let made = fs::create_dir_all(copy.with_file_name(""));
            made.and_then(|()| fs::copy(file.path(), copy)).on_file("copy", file.path())?;
        }
    }
    Ok(())
}
