//! Reads a Python pickle as data. A call is written down with its arguments, and never made.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use super::{ReadError, ReadResult, limits};

/// A node's place in its pickle. Nodes may be shared, and may contain themselves.
pub type NodeId = usize;

pub enum Node {
    None,
    /// An integer or a bool.
    Integer(i64),
    /// A float, or an integer of more than 64 bits.
    Number(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// A class or a function, as `module.name`.
    Global(String),
    /// A reference to something that is kept outside the pickle.
    Persistent(NodeId),
    Object(Object),
}

/// A tuple, list, set or dict, or what a call would have made.
#[derive(Default)]
pub struct Object {
    pub callee: Option<NodeId>,
    pub arguments: Vec<NodeId>,
    pub items: Vec<NodeId>,
    pub entries: Vec<(NodeId, NodeId)>,
    pub state: Option<NodeId>,
}

pub struct Pickle {
    pub nodes: Vec<Node>,
    pub root: NodeId,
}

impl Pickle {
    /// Reads one pickle, and leaves `input` just after it.
    pub fn read(input: &mut dyn BufRead) -> ReadResult<Self> {
        let (nodes, stack, marks, memo) = Default::default();
        let mut unpickler = Unpickler { input, nodes, stack, marks, memo };
        loop {
            match unpickler.number(1)? as u8 {
                b'.' => return Ok(Self { root: unpickler.pop()?, nodes: unpickler.nodes }),
                code => unpickler.step(code)?,
            }
        }
    }

    pub fn object(&self, id: NodeId) -> Option<&Object> {
        if let Node::Object(object) = &self.nodes[id] { Some(object) } else { None }
    }

    pub fn items(&self, id: NodeId) -> Option<&[NodeId]> {
        Some(&self.object(id)?.items)
    }

    /// The text of a string, or the name of a global.
    pub fn text(&self, id: NodeId) -> Option<&str> {
        if let Node::Text(text) | Node::Global(text) = &self.nodes[id] { Some(text) } else { None }
    }

    pub fn size(&self, id: NodeId) -> Option<usize> {
        if let Node::Integer(number) = self.nodes[id] { number.try_into().ok() } else { None }
    }

    pub fn sizes(&self, id: NodeId) -> Option<Vec<usize>> {
        let object = self.object(id)?;
        // A `torch.Size` is a call on a tuple.
        let items = object.arguments.first().map_or(Some(&object.items[..]), |&it| self.items(it));
        items?.iter().map(|&item| self.size(item)).collect()
    }
}

/// The state of the stack machine that a pickle's codes drive.
struct Unpickler<'a> {
    input: &'a mut dyn BufRead,
    nodes: Vec<Node>,
    stack: Vec<NodeId>,
    marks: Vec<usize>,
    memo: HashMap<u64, NodeId>,
}

fn damaged() -> ReadError {
    error!("its pickle is damaged")
}

impl Unpickler<'_> {
    /// Runs one code of protocols 2 to 5, as Python's `pickletools` lists them.
    fn step(&mut self, code: u8) -> ReadResult<()> {
        let collection = |items| Node::Object(Object { items, ..Object::default() });
        let node = match code {
            b'N' => Node::None,
            0x88 => Node::Integer(1),
            0x89 => Node::Integer(0),
            b'K' => Node::Integer(self.number(1)? as i64),
            b'M' => Node::Integer(self.number(2)? as i64),
            b'J' => Node::Integer((self.number(4)? as i32).into()),
            0x8a => long(&self.counted(1)?),
            0x8b => long(&self.counted(4)?),
            b'G' => Node::Number(f64::from_bits(self.number(8)?.swap_bytes())),
            0x8c | b'U' => text(&self.counted(1)?),
            b'X' | b'T' => text(&self.counted(4)?),
            0x8d => text(&self.counted(8)?),
            b'C' => Node::Bytes(self.counted(1)?),
            b'B' => Node::Bytes(self.counted(4)?),
            0x8e | 0x96 => Node::Bytes(self.counted(8)?),
            b')' | b']' | b'}' | 0x8f => collection(Vec::new()),
            0x85..=0x87 => collection(self.last(usize::from(code - 0x84))?),
            b't' | b'l' | 0x91 => collection(self.since_mark()?),
            b'c' => Node::Global(format!("{}.{}", self.line()?, self.line()?)),
            0x93 => match self.last(2)?.iter().map(|&id| &self.nodes[id]).collect::<Vec<_>>()[..] {
                [Node::Text(module), Node::Text(name)] => Node::Global(format!("{module}.{name}")),
                _ => return Err(damaged()),
            },
            b'Q' => Node::Persistent(self.pop()?),
            b'R' | 0x81 => self.call(None)?,
            0x92 => self.pop().and_then(|keywords| self.call(Some(keywords)))?,
            _ => return self.rearrange(code),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Ok(())
    }

    /// Runs a code that makes no node.
    fn rearrange(&mut self, code: u8) -> ReadResult<()> {
        match code {
            0x80 => drop(self.number(1)?),
            0x95 => drop(self.number(8)?),
            0x98 => {}
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.since_mark()?),
            b'2' => self.stack.push(self.top()?),
            b'q' | b'r' | 0x94 => {
                let place = match code {
                    0x94 => self.memo.len() as u64,
                    _ => self.number(if code == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(place, self.top()?);
            }
            b'h' | b'j' => {
                let place = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&place).ok_or_else(damaged)?);
            }
            b'a' | b'e' | 0x90 => {
                let items = if code == b'a' { self.last(1)? } else { self.since_mark()? };
                self.target()?.items.extend(items);
            }
            b's' | b'u' => {
                let items = if code == b's' { self.last(2)? } else { self.since_mark()? };
                let pairs = items.as_chunks().0.iter().map(|&[key, value]| (key, value));
                self.target()?.entries.extend(pairs);
            }
            b'b' => self.pop().and_then(|state| self.target().map(|it| it.state = Some(state)))?,
            _ => bail!("its pickle is damaged, or older than protocol 2 (code {code})"),
        }
        Ok(())
    }

    fn call(&mut self, keywords: Option<NodeId>) -> ReadResult<Node> {
        let (arguments, callee) = (self.pop()?, self.pop()?);
        let Node::Object(tuple) = &self.nodes[arguments] else { bail!(damaged()) };
        let arguments = tuple.items.iter().copied().chain(keywords).collect();
        Ok(Node::Object(Object { callee: Some(callee), arguments, ..Object::default() }))
    }

    fn top(&self) -> ReadResult<NodeId> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    fn pop(&mut self) -> ReadResult<NodeId> {
        self.stack.pop().ok_or_else(damaged)
    }

    fn last(&mut self, count: usize) -> ReadResult<Vec<NodeId>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(damaged)?))
    }

    fn since_mark(&mut self) -> ReadResult<Vec<NodeId>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.last(count.ok_or_else(damaged)?)
    }

    fn target(&mut self) -> ReadResult<&mut Object> {
        let top = self.top()?;
        if let Node::Object(object) = &mut self.nodes[top] { Ok(object) } else { Err(damaged()) }
    }

    /// Reads an unsigned little-endian integer of `size` bytes.
    fn number(&mut self, size: usize) -> ReadResult<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Reads a length of `size` bytes, and then that many bytes.
    fn counted(&mut self, size: usize) -> ReadResult<Vec<u8>> {
        let (length, mut bytes) = (limits::header(self.number(size)?)?, Vec::new());
        let found = (&mut self.input).take(length as u64).read_to_end(&mut bytes)?;
        if found == length { Ok(bytes) } else { Err(ReadError::cut_off()) }
    }

    fn line(&mut self) -> ReadResult<String> {
        let mut line = String::new();
        self.input.read_line(&mut line)?;
        line.strip_suffix('\n').map(str::to_owned).ok_or_else(ReadError::cut_off)
    }
}

fn text(bytes: &[u8]) -> Node {
    Node::Text(String::from_utf8_lossy(bytes).into_owned())
}

/// Decodes a little-endian two's complement integer of any length.
fn long(bytes: &[u8]) -> Node {
    let mut from_top = bytes.iter().rev();
    let top = from_top.next().map_or(0, |&byte| i64::from(byte as i8));
    match bytes.len() {
        0..=8 => Node::Integer(from_top.fold(top, |n, &byte| n << 8 | i64::from(byte))),
        _ => Node::Number(from_top.fold(top as f64, |n, &byte| n * 256.0 + f64::from(byte))),
    }
}
