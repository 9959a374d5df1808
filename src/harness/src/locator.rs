//! For `--locate`: records a digest of every op's inputs and outputs, or describes one op in full.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use tch::Tensor;

use crate::protocol::{Event, Events, Id, Locate, Match, Op, OpCall, digest};
use crate::{session, tap};

/// The name of this process's file under `ops/`. The harness records no other process.
const PROCESS: &str = "harness";

/// How many forward ops are remembered for the backward pass. No model that fits a machine has
/// more.
const MOST_NODES: usize = 200_000;

/// An input or output of an op: a tensor and its values, or the text of anything else.
pub struct Operand<'a> {
    pub bytes: &'a [u8],
    pub tensor: Option<Tensor>,
}

/// The op that this thread is in.
#[derive(Default)]
struct RunningOp {
    name: String,
    index: u64,
    inputs: u64,
    outputs: u64,
    output_count: usize,
    /// The outputs, kept only for an op that may be the one to describe.
    tensors: Vec<Tensor>,
}

thread_local! {
    static RUNNING: RefCell<RunningOp> = RefCell::default();
    /// The name and the sequence number of the backward node that this thread is in.
    pub static NODE: RefCell<Option<(String, i64)>> = RefCell::default();
}

/// Where an op was called: its call chain, and its TorchScript module.
#[derive(Clone)]
struct OpSite {
    chain: Option<Id>,
    module: Option<String>,
}

/// What has been recorded so far.
struct OpLog {
    records: BufWriter<File>,
    failure: Option<io::Error>,
    count: u64,
    has_captured: bool,
    /// The site of each forward op, by the sequence number that its first backward node would have.
    forward: BTreeMap<i64, OpSite>,
}

/// Records the ops of one session.
pub struct Locator {
    plan: Locate,
    events: Arc<Events>,
    log: Mutex<OpLog>,
}

impl Locator {
    pub fn new(plan: Locate, events: Arc<Events>) -> io::Result<Self> {
        let folder = events.folder.join("ops");
        fs::create_dir_all(&folder)?;
        let file = File::options().create(true).append(true).open(folder.join(PROCESS));
        let (records, forward) = (BufWriter::new(file?), BTreeMap::new());
        let log = OpLog { records, failure: None, count: 0, has_captured: false, forward };
        Ok(Self { plan, events, log: Mutex::new(log) })
    }

    /// Notes the start of an op, and returns whether its operands are wanted.
    pub fn began(&self, name: &str, sequence: i64) -> bool {
        let is_forward = sequence >= 0 && NODE.with_borrow(Option::is_none);
        let place = (self.plan.capture.is_some() && is_forward).then(OpSite::current);
        let mut log = self.log.lock();
        if let Some(place) = place {
            log.forward.insert(sequence, place);
            if log.forward.len() > MOST_NODES {
                log.forward.pop_first();
            }
        }
        if self.plan.ignored.iter().any(|it| it == name) {
            return false;
        }
        RUNNING.set(RunningOp { name: name.to_owned(), index: log.count, ..RunningOp::default() });
        log.count += 1;
        let is_wanted = |it: &OpCall| !log.has_captured && it.op == digest(&[name.as_bytes()]).0;
        self.plan.capture.as_ref().is_none_or(is_wanted)
    }

    pub fn input(&self, argument: &str, operand: &Operand) {
        if self.plan.scratch_arguments.iter().all(|it| it != argument) {
            RUNNING.with_borrow_mut(|op| op.inputs = operand.mixed_into(op.inputs));
        }
    }

    /// Counts the state or seed that decided a draw's values as an input of the running op.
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
                let record = [digest(&[op.name.as_bytes()]).0, op.inputs, op.outputs];
                let mut log = self.log.lock();
                let written = log.records.write_all(record.map(u64::to_le_bytes).as_flattened());
                log.failure = log.failure.take().or(written.err());
            }
            Some(by) if by == Match::Inputs(op.inputs) || by == Match::Index(op.index) => {
                self.capture(&op);
            }
            Some(_) => {}
        }
    }

    fn capture(&self, op: &RunningOp) {
        let (here, node) = (OpSite::current(), NODE.with_borrow(Clone::clone));
        let mut log = self.log.lock();
        log.has_captured = true;
        let made = node.as_ref().and_then(|node| log.forward.range(..=node.1).next_back());
        let forward = made.map(|(_, place)| place);
        self.events.emit(Event::Op(Op {
            name: op.name.clone(),
            chain: here.chain,
            module: forward.unwrap_or(&here).module.clone(),
            node: node.as_ref().and_then(|node| node.0.rsplit("::").next()).map(str::to_owned),
            forward: forward.and_then(|place| place.chain),
        }));
        drop(log);
        let flat = op.tensors.iter().flat_map(|tensor| tensor.f_reshape([-1]));
        let named: Vec<_> = flat.enumerate().map(|(i, it)| (i.to_string(), it)).collect();
        // For a type that cannot be saved, the size is left unmeasured.
        let _ = Tensor::write_safetensors(&named, self.events.folder.join("op.safetensors"));
    }

    pub fn flush(&self) -> io::Result<()> {
        let mut log = self.log.lock();
        log.failure.take().map_or_else(|| log.records.flush(), Err)
    }
}

impl Operand<'_> {
    fn mixed_into(&self, digest: u64) -> u64 {
        let shape = self.tensor.iter().flat_map(Tensor::size);
        mix(digest, &Vec::from_iter(shape.flat_map(i64::to_le_bytes)), self.bytes)
    }
}

fn mix(earlier: u64, shape: &[u8], values: &[u8]) -> u64 {
    digest(&[&earlier.to_le_bytes(), shape, values]).0
}

impl OpSite {
    fn current() -> Self {
        let chain = session::with_recorder(|recorder| recorder.chain());
        Self { chain, module: module_path(&tap::script_modules()) }
    }
}

/// A path such as `Net.blocks.0 (Block)`, from levels such as `TOP(Net)::forward` and
/// `0(Block)::forward`.
fn module_path(levels: &[String]) -> Option<String> {
    let levels = levels.iter().filter_map(|level| level.split_once(')')?.0.split_once('('));
    // A module's call of its own method, or of a plain function, is a level too.
    let mut modules = levels.filter(|(name, _)| *name != "SELF" && !name.starts_with("CALL_"));
    let root = modules.next()?.1;
    let below: Vec<_> = modules.collect();
    let names: String = below.iter().map(|(name, _)| format!(".{name}")).collect();
    Some(below.last().map_or(root.to_owned(), |(_, class)| format!("{root}{names} ({class})")))
}
