//! For `--locate`: records a digest of every op's inputs and outputs, or describes one op in full.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tch::Tensor;

use crate::protocol::{Event, Events, Match, Ops, number};
use crate::tap;

/// The name of the only process that the harness knows.
const PROCESS: &str = "harness";

/// A backward pass goes back over no more nodes than this, in any model that fits a machine.
const MOST_NODES: usize = 200_000;

/// A tensor and its values, or the text of any other operand.
pub struct Operand<'a> {
    pub bytes: &'a [u8],
    pub tensor: Option<Tensor>,
}

/// The op that this thread is in.
#[derive(Default)]
struct Running {
    name: String,
    index: u64,
    inputs: u64,
    outputs: u64,
    output_count: usize,
    /// Kept only for an op that may be the one to describe.
    tensors: Vec<Tensor>,
}

thread_local! {
    static RUNNING: RefCell<Running> = RefCell::default();
    /// The name and the sequence number of the backward node that this thread is in.
    static NODE: RefCell<Option<(String, i64)>> = RefCell::default();
}

#[derive(Clone)]
struct Place {
    chain: Option<String>,
    module: Option<String>,
}

struct Progress {
    records: BufWriter<File>,
    failure: Option<io::Error>,
    count: u64,
    has_captured: bool,
    /// By the sequence number that the first node of each op would have.
    forward: BTreeMap<i64, Place>,
}

pub struct Locator {
    plan: Ops,
    folder: PathBuf,
    events: Events,
    progress: Mutex<Progress>,
}

impl Locator {
    pub fn new(plan: Ops, folder: &Path, events: Events) -> io::Result<Self> {
        fs::create_dir_all(folder.join("ops"))?;
        let file = File::options().create(true).append(true).open(folder.join("ops").join(PROCESS));
        let (records, forward) = (BufWriter::new(file?), BTreeMap::new());
        let progress = Progress { records, failure: None, count: 0, has_captured: false, forward };
        Ok(Self { plan, folder: folder.to_owned(), events, progress: Mutex::new(progress) })
    }

    pub fn enter_node(node: Option<(String, i64)>) {
        NODE.set(node);
    }

    /// Whether its operands are wanted.
    pub fn began(&self, name: &str, sequence: i64) -> bool {
        let is_forward = sequence >= 0 && NODE.with_borrow(Option::is_none);
        let place = (self.plan.capture.is_some() && is_forward).then(Place::current);
        let mut progress = self.progress.lock();
        if let Some(place) = place {
            progress.forward.insert(sequence, place);
            if progress.forward.len() > MOST_NODES {
                progress.forward.pop_first();
            }
        }
        if self.plan.ignored.iter().any(|it| it == name) {
            return false;
        }
        RUNNING.set(Running { name: name.to_owned(), index: progress.count, ..Running::default() });
        progress.count += 1;
        self.plan
            .capture
            .as_ref()
            .is_none_or(|wanted| !progress.has_captured && wanted.op == number(&[name.as_bytes()]))
    }

    pub fn input(&self, argument: &str, operand: &Operand) {
        if self.plan.scratch_arguments.iter().all(|it| it != argument) {
            RUNNING.with_borrow_mut(|op| op.inputs = operand.mixed_into(op.inputs));
        }
    }

    /// What decides a draw's values is as much an input as any tensor.
    pub fn drew(&self, basis: &str) {
        RUNNING.with_borrow_mut(|op| op.inputs = mix(op.inputs, &[], basis.as_bytes()));
    }

    pub fn output(&self, operand: Operand) {
        RUNNING.with_borrow_mut(|op| {
            let has_scratch = self.plan.scratch_ops.iter().any(|it| op.name.contains(it));
            op.output_count += 1;
            if op.output_count == 1 || !has_scratch || op.name.contains("backward") {
                op.outputs = operand.mixed_into(op.outputs);
                op.tensors.extend(operand.tensor.filter(|_| self.plan.capture.is_some()));
            }
        });
    }

    pub fn ended(&self) {
        let op = RUNNING.take();
        match self.plan.capture.as_ref().map(|wanted| wanted.by) {
            None => {
                let record = [number(&[op.name.as_bytes()]), op.inputs, op.outputs];
                let mut progress = self.progress.lock();
                let written =
                    progress.records.write_all(record.map(u64::to_le_bytes).as_flattened());
                progress.failure = progress.failure.take().or(written.err());
            }
            Some(by) if by == Match::Inputs(op.inputs) || by == Match::Index(op.index) => {
                self.capture(&op);
            }
            Some(_) => {}
        }
    }

    fn capture(&self, op: &Running) {
        let (here, node) = (Place::current(), NODE.with_borrow(Clone::clone));
        let mut progress = self.progress.lock();
        progress.has_captured = true;
        let made = node.as_ref().and_then(|node| progress.forward.range(..=node.1).next_back());
        let forward = made.map(|(_, place)| place);
        self.events.emit(&Event::Op {
            name: &op.name,
            chain: here.chain.as_deref(),
            module: forward.unwrap_or(&here).module.as_deref(),
            node: node.as_ref().and_then(|node| node.0.rsplit("::").next()),
            forward: forward.and_then(|place| place.chain.as_deref()),
        });
        drop(progress);
        let flat = op.tensors.iter().flat_map(|tensor| tensor.f_reshape([-1]));
        let named: Vec<_> = flat.enumerate().map(|(i, it)| (i.to_string(), it)).collect();
        // For a type that cannot be saved, the size is left unmeasured.
        let _ = Tensor::write_safetensors(&named, self.folder.join("op.safetensors"));
    }

    pub fn finish(&self) -> io::Result<()> {
        let mut progress = self.progress.lock();
        progress.failure.take().map_or_else(|| progress.records.flush(), Err)
    }
}

impl Operand<'_> {
    fn mixed_into(&self, digest: u64) -> u64 {
        let shape = self.tensor.iter().flat_map(Tensor::size);
        mix(digest, &Vec::from_iter(shape.flat_map(i64::to_le_bytes)), self.bytes)
    }
}

fn mix(digest: u64, shape: &[u8], values: &[u8]) -> u64 {
    number(&[&digest.to_le_bytes(), shape, values])
}

impl Place {
    fn current() -> Self {
        let chain = tap::with_recorder(|recorder| recorder.chain());
        Self { chain, module: module_path(&tap::script_modules()) }
    }
}

/// `Net.blocks.0 (Block)`, from levels such as `TOP(Net)::forward` and `0(Block)::forward`.
fn module_path(levels: &[String]) -> Option<String> {
    let levels = levels.iter().filter_map(|level| level.split_once(')')?.0.split_once('('));
    // A module's call of its own method, or of a plain function, is a level too.
    let mut modules = levels.filter(|(name, _)| *name != "SELF" && !name.starts_with("CALL_"));
    let root = modules.next()?.1;
    let below: Vec<_> = modules.collect();
    let names: String = below.iter().map(|(name, _)| format!(".{name}")).collect();
    Some(below.last().map_or(root.to_owned(), |(_, class)| format!("{root}{names} ({class})")))
}
