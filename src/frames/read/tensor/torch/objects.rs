//! Finds the tensors, arrays and images among pickled objects, and names each by its path.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use memchr::memmem;

use super::{
    Encoding, ReadError, ReadResult, ScratchFile, Span, Storage, TensorFile, encoding,
    read_old_span,
};
use crate::frames::read::tensor::pickle::{Node, NodeId, Object, Pickle};
use crate::frames::read::tensor::{TensorView, npy};

/// How deep objects may be nested.
const MOST_DEPTH: usize = 200;

/// The shortest string of bytes that may be a picture, and so is read as a tensor.
const LEAST_DATA: usize = 64;

/// How often each node may be visited on average. A shared object is visited once for each path to
/// it, and a few can make very many paths.
const MOST_VISITS_PER_NODE: usize = 1000;

/// The fields that are left out of a name, so that a module has the names of its `state_dict`.
const MODULE_FIELDS: [&str; 3] = ["_modules", "_parameters", "_buffers"];

/// The tensor that a node is, if it is one.
type Found = ReadResult<Option<TensorView>>;

/// A walk through a pickle's objects.
pub struct TensorSearch<'a> {
    pickle: &'a Pickle,
    storages: &'a HashMap<&'a str, Span>,
    is_big_endian: bool,
    scratch: &'a mut ScratchFile,
    reached: HashSet<&'a str>,
    /// The objects that contain the current one.
    inside: Vec<NodeId>,
    visits_left: usize,
    found: TensorFile,
}

fn malformed() -> ReadError {
    error!("its description is damaged")
}

impl<'a> TensorSearch<'a> {
    pub fn run(
        pickle: &'a Pickle,
        storages: &'a HashMap<&'a str, Span>,
        is_big_endian: bool,
        scratch: &'a mut ScratchFile,
    ) -> ReadResult<TensorFile> {
        let (reached, inside, found) = Default::default();
        let visits_left = pickle.nodes.len() * MOST_VISITS_PER_NODE;
        let mut search =
            Self { pickle, storages, is_big_endian, scratch, reached, inside, visits_left, found };
        search.visit(pickle.root, "")?;
        let found_all = search.reached.len() >= storages.len();
        ensure!(found_all, "it keeps tensors where they have no name, such as in a dict's keys");
        Ok(search.found)
    }

    fn visit(&mut self, id: NodeId, name: &str) -> ReadResult<()> {
        let may_visit = self.visits_left > 0 && self.inside.len() <= MOST_DEPTH;
        ensure!(may_visit, "its objects are nested over {MOST_DEPTH} deep, or shared too often");
        self.visits_left -= 1;
        let in_name = |cause| if name.is_empty() { cause } else { error!("in {name}: {cause}") };
        match (self.tensor(id).map_err(in_name)?, &self.pickle.nodes[id]) {
            (Some(view), _) => self.found.tensors.push((name.to_owned(), view)),
            (None, Node::Object(object)) if matches!(self.callee(object), "scalar" | "encode") => {
                self.found.other_values += 1;
            }
            (None, Node::Object(object)) if !self.inside.contains(&id) => {
                self.inside.push(id);
                self.visit_parts(object, name)?;
                self.inside.pop();
            }
            (None, Node::Integer(_) | Node::Number(_) | Node::Text(_) | Node::Bytes(_)) => {
                self.found.other_values += 1;
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_parts(&mut self, object: &'a Object, name: &str) -> ReadResult<()> {
        let below = |part: &str| match name {
            _ if MODULE_FIELDS.contains(&part) => name.to_owned(),
            "" => part.to_owned(),
            _ => format!("{name}.{part}"),
        };
        if let ("_rebuild_parameter" | "_rebuild_parameter_with_state", [data, rest @ ..]) =
            (self.callee(object), &object.arguments[..])
        {
            self.visit(*data, name)?;
            return rest.get(2).map_or(Ok(()), |&attributes| self.visit(attributes, name));
        }
        // An array of objects is a list of them, or with no axes the one object, as `np.save` keeps a dict.
        let state = object.state.and_then(|state| self.pickle.items(state));
        if let ("_reconstruct", Some(&[_, shape, _, _, data])) = (self.callee(object), state) {
            let is_bare = self.pickle.sizes(shape).is_some_and(|it| it.is_empty());
            let only = self.pickle.items(data).and_then(<[_]>::first).filter(|_| is_bare);
            return self.visit(*only.unwrap_or(&data), name);
        }
        for (index, &item) in object.arguments.iter().chain(&object.items).enumerate() {
            self.visit(item, &below(&index.to_string()))?;
        }
        for (index, &(key, value)) in object.entries.iter().enumerate() {
            let key = self.key(key, true).unwrap_or_else(|| format!("key-{index}"));
            let others = self.found.other_values;
            self.visit(value, &below(&key))?;
            // A `state_dict` keeps the version of each layer's class here, which nobody saved.
            if key == "_metadata" {
                self.found.other_values = others;
            }
        }
        object.state.map_or(Ok(()), |state| self.visit(state, name))
    }

    /// The name of the function or class that would have made it, without its module.
    fn callee(&self, object: &Object) -> &'a str {
        object.callee.map_or("", |callee| self.short_name(callee))
    }

    fn short_name(&self, global: NodeId) -> &'a str {
        let name = self.pickle.text(global).unwrap_or_default();
        let is_known = ["torch.", "numpy.", "_codecs.", "builtins.", "__builtin__."];
        let is_known = is_known.iter().any(|module| name.starts_with(module));
        name.rsplit('.').next().filter(|_| is_known).unwrap_or_default()
    }

    /// Reads a node as a tensor, an array, an image or a long string of bytes.
    fn tensor(&mut self, id: NodeId) -> Found {
        if Storage::at(self.pickle, id).is_some() {
            let (span, encoding) = self.storage(id, None)?;
            let length = span.length as usize / encoding.size();
            return TensorView::packed(&span, encoding, &[length], false).map(Some);
        }
        if let Some(bytes) = self.bytes(id).filter(|bytes| bytes.len() >= LEAST_DATA) {
            return self.unsigned(&bytes, &[bytes.len()]);
        }
        let Some(object) = self.pickle.object(id) else { return Ok(None) };
        let (callee, arguments) = match (self.callee(object), &object.arguments[..]) {
            // A subclass of `Tensor`, or one with attributes.
            ("_rebuild_from_type_v2" | "_rebuild_from_type", &[function, _, arguments, _]) => {
                (self.short_name(function), self.pickle.items(arguments).ok_or_else(malformed)?)
            }
            plain => plain,
        };
        let state = object.state.and_then(|state| self.pickle.items(state));
        let class = object.callee.and_then(|callee| self.pickle.text(callee)).unwrap_or_default();
        match (callee, arguments, state) {
            (_, _, Some(state)) if class.starts_with("PIL.") && class.contains("Image") => {
                self.pillow(state)
            }
            ("_rebuild_tensor" | "_rebuild_tensor_v2", _, _) => self.strided(arguments, None, 6),
            ("_rebuild_tensor_v3", _, _) => self.strided(arguments, arguments.get(6), 7),
            ("_rebuild_qtensor" | "_rebuild_sparse_tensor", _, _) => {
                Err(error!("quantized and sparse tensors are not supported"))
            }
            ("_reconstruct", _, Some(&[_, shape, dtype, is_fortran, data])) => {
                self.array(shape, dtype, self.pickle.size(is_fortran) == Some(1), data)
            }
            ("_frombuffer", &[data, dtype, shape, order], _) => {
                self.array(shape, dtype, self.pickle.text(order) == Some("F"), data)
            }
            ("_frombuffer", &[data, dtype, shape, _, order], _) => {
                let order = self.pickle.sizes(order).ok_or_else(malformed)?;
                let stored = self.array(shape, dtype, false, data)?;
                stored.map(|it| it.transposed(&order).ok_or_else(malformed)).transpose()
            }
            ("_reconstruct" | "_frombuffer", _, _) => bail!("this kind of array is not supported"),
            _ => Ok(None),
        }
    }

    fn storage(&mut self, id: NodeId, dtype: Option<&NodeId>) -> ReadResult<(Span, Encoding)> {
        let call = self.pickle.object(id).filter(|it| self.callee(it) == "_load_from_bytes");
        if let Some(file) = call.and_then(|it| self.bytes(*it.arguments.first()?)) {
            // It holds only a storage. Files within files could otherwise go deeper than the stack.
            ensure!(memmem::find(&file, b"_load_from_bytes").is_none(), malformed());
            let (_, whole) =
                read_old_span(self.scratch.keep(&*file)?)?.tensors.pop().ok_or_else(malformed)?;
            let named =
                dtype.and_then(|&dtype| self.pickle.text(dtype)).map(encoding).transpose()?;
            return Ok((whole.span.clone(), named.unwrap_or(whole.encoding())));
        }
        let storage = Storage::at(self.pickle, id).ok_or_else(malformed)?;
        let name = dtype.map_or(Some(storage.class), |&dtype| self.pickle.text(dtype));
        let mut encoding = encoding(name.ok_or_else(malformed)?)?;
        encoding.is_big_endian = self.is_big_endian;
        self.reached.insert(storage.key);
        Ok((self.storages.get(storage.key).ok_or_else(malformed)?.clone(), encoding))
    }

    fn strided(&mut self, arguments: &[NodeId], dtype: Option<&NodeId>, flags: usize) -> Found {
        let &[storage, offset, shape, strides, ..] = arguments else { return Err(malformed()) };
        let flags = arguments.get(flags).and_then(|&flags| self.pickle.object(flags));
        let is_plain = flags.is_none_or(|flags| flags.entries.is_empty());
        ensure!(is_plain, "a lazily conjugated or negated view is not supported");
        let (span, encoding) = self.storage(storage, dtype)?;
        let pickle = self.pickle;
        match (pickle.size(offset), pickle.sizes(shape), pickle.sizes(strides)) {
            (Some(offset), Some(shape), Some(strides)) if shape.len() == strides.len() => {
                let start = offset.saturating_mul(encoding.size()) as u64;
                let span = span.after(if shape.contains(&0) { 0 } else { start })?;
                TensorView::strided(&span, encoding, &shape, &strides).map(Some)
            }
            _ => Err(malformed()),
        }
    }

    /// A numpy array. One of strings or objects is no tensor, and is searched like any object.
    fn array(&mut self, shape: NodeId, dtype: NodeId, is_fortran: bool, data: NodeId) -> Found {
        let pickle = self.pickle;
        let code = pickle.object(dtype).and_then(|dtype| {
            let order = pickle.text(*pickle.items(dtype.state?)?.get(1)?)?;
            Some(format!("{order}{}", pickle.text(*dtype.arguments.first()?)?))
        });
        let (code, shape) = code.zip(pickle.sizes(shape)).ok_or_else(malformed)?;
        let encoding = if code.contains('O') { None } else { npy::encoding(&code)? };
        let Some(encoding) = encoding else { return Ok(None) };
        let span = self.scratch.keep(&*self.bytes(data).ok_or_else(malformed)?)?;
        TensorView::packed(&span, encoding, &shape, is_fortran).map(Some)
    }

    /// A Pillow image, from its state: metadata, mode, size, palette and pixels.
    fn pillow(&mut self, state: &[NodeId]) -> Found {
        let &[_, mode, size, _, data, ..] = state else { return Err(malformed()) };
        let channels = match self.pickle.text(mode).unwrap_or_default() {
            mode @ ("L" | "RGB" | "RGBA") => mode.len(),
            mode => bail!("a Pillow image in mode {mode} is not supported"),
        };
        let Some(&[width, height]) = self.pickle.sizes(size).as_deref() else { bail!(malformed()) };
        self.unsigned(&self.bytes(data).ok_or_else(malformed)?, &[height, width, channels])
    }

    fn unsigned(&mut self, bytes: &[u8], shape: &[usize]) -> Found {
        let span = self.scratch.keep(bytes)?;
        TensorView::packed(&span, encoding("ByteStorage")?, shape, false).map(Some)
    }

    fn bytes(&self, id: NodeId) -> Option<Cow<'a, [u8]>> {
        match &self.pickle.nodes[id] {
            Node::Bytes(bytes) => Some(bytes.into()),
            // Protocol 2 has no bytes, and makes them from a string with one character for each.
            Node::Object(call) if matches!(self.callee(call), "encode" | "bytes") => {
                let text = call.arguments.first().and_then(|&text| self.pickle.text(text));
                Some(text.unwrap_or_default().chars().map(|c| c as u8).collect())
            }
            _ => None,
        }
    }

    /// A dict's key as part of a name. None if it has no short spelling.
    fn key(&self, id: NodeId, may_be_tuple: bool) -> Option<String> {
        match &self.pickle.nodes[id] {
            Node::Text(text) => Some(text.clone()),
            Node::Integer(number) => Some(number.to_string()),
            Node::Number(number) => Some(format!("{number:?}")),
            Node::Object(tuple) if may_be_tuple && !tuple.items.is_empty() => {
                let parts = tuple.items.iter().map(|&item| self.key(item, false));
                Some(parts.collect::<Option<Vec<_>>>()?.join(","))
            }
            _ => None,
        }
    }
}
