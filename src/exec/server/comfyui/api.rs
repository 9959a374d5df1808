//! The requests of ComfyUI's API that a probe makes, and what their replies mean.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use itertools::Itertools;
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::Response;

use crate::base::{decode, from_pythons_json};
use crate::exec::interrupted;
use crate::exec::server::network;
use crate::target::{Classes, Graph};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// How long one answer may take. A node can hold up its thread.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Api {
    address: String,
    http: ureq::Agent,
}

/// Why a prompt has no outputs.
pub enum Failure {
    /// ComfyUI would not queue it.
    Refused(String),
    /// A node raised, or the connection was lost.
    Failed(String),
    TimedOut(Duration),
    Interrupted,
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// The entry in ComfyUI's history of a prompt that ran to its end.
pub struct Finished(Value);

impl Finished {
    /// Whether any node's outputs came from the cache.
    pub fn has_cached_nodes(&self) -> bool {
        let nodes = message(&self.0, "execution_cached").and_then(|it| it["nodes"].as_array());
        nodes.is_some_and(|nodes| !nodes.is_empty())
    }
}

impl Api {
    pub fn at(port: u16) -> Self {
        Self { address: format!("http://127.0.0.1:{port}"), http: network::http(PATIENCE) }
    }

    pub fn classes(&self) -> io::Result<Classes> {
        self.get("object_info").map(Classes)
    }

    /// Queues a prompt, and waits for its end.
    pub fn run(&self, graph: &Graph, limit: Option<Duration>) -> Result<Finished, Failure> {
        let reply = self.queue(graph)?;
        if let Some(causes) = objections(&reply) {
            return Err(Failure::Refused(causes));
        }
        let (id, started) = (reply["prompt_id"].as_str().unwrap_or_default(), Instant::now());
        let entry = loop {
            match self.get(&format!("history/{id}")) {
                Ok(mut history) if history[id].is_object() => break history[id].take(),
                _ if interrupted() => return Err(Failure::Interrupted),
                Err(cause) => return Err(cause.into()),
                Ok(_) => match limit.filter(|&limit| started.elapsed() > limit) {
                    Some(limit) => return Err(Failure::TimedOut(limit)),
                    None => thread::sleep(BETWEEN_LOOKS),
                },
            }
        };
        // An id is drawn at random, so a later trial that pins that draw gets the same one.
        let forget = self.http.post(format!("{}/history", self.address));
        let _ = forget.send(json!({"delete": [id]}).to_string());
        match entry["status"]["status_str"] == "success" {
            true => Ok(Finished(entry)),
            false => Err(Failure::Failed(cause_of_failure(&entry))),
        }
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

    /// Fetches the files that a prompt saved, and returns how many there are. Each is named by its node
    /// and its place there, which are the same in every trial.
    pub fn fetch_outputs(&self, Finished(entry): &Finished, out: &Path) -> io::Result<usize> {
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

/// The data of the last message of this kind in an entry of the history.
fn message<'e>(entry: &'e Value, kind: &str) -> Option<&'e Value> {
    let mut messages = entry["status"]["messages"].as_array().into_iter().flatten();
    messages.rfind(|message| message[0] == kind).map(|message| &message[1])
}

fn cause_of_failure(entry: &Value) -> String {
    let Some(error) = message(entry, "execution_error") else {
        return "ComfyUI stopped the workflow".to_owned();
    };
    let keys = ["node_id", "node_type", "exception_type", "exception_message"];
    let [id, class, kind, message] = keys.map(|key| error[key].as_str().unwrap_or_default());
    format!("node {id} ({class}) raised {kind}: {message}")
}
