//! Finds the tensors, arrays and images among pickled objects, and names each by its path.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::super::super::flaw::{Decoded, Flaw, flaw};
use super::super::pickle::{Id, Node, Object, Pickle};
use super::super::store::{Scratch, Span};
use super::super::view::{Encoding, View};
use super::super::{Contents, npy};
use super::types::{self, Storage};

const DEEPEST: usize = 200;

/// A string of this many bytes may be a picture, and is read as a tensor.
const LEAST_DATA: usize = 64;

/// Shared objects are visited once for each path to them, and a few can make very many paths.
const MOST_VISITS_PER_NODE: usize = 1000;

/// Left out of a name, so that a whole module has the names of its `state_dict`.
const MODULE_FIELDS: [&str; 3] = ["_modules", "_parameters", "_buffers"];

pub struct Search<'a> {
    pickle: &'a Pickle,
    storages: &'a HashMap<&'a str, Span>,
    is_big_endian: bool,
    scratch: &'a mut Scratch,
    reached: HashSet<&'a str>,
    /// The objects that contain the current one.
    inside: Vec<Id>,
    visits_left: usize,
    found: Contents,
}

fn malformed() -> Flaw {
    flaw!("its description is damaged")
}

impl<'a> Search<'a> {
    pub fn run(
        pickle: &'a Pickle,
        storages: &'a HashMap<&'a str, Span>,
        is_big_endian: bool,
        scratch: &'a mut Scratch,
    ) -> Decoded<Contents> {
        let (reached, inside, found) = Default::default();
        let visits_left = pickle.nodes.len() * MOST_VISITS_PER_NODE;
        let mut search =
            Self { pickle, storages, is_big_endian, scratch, reached, inside, visits_left, found };
        search.visit(pickle.root, "")?;
        if search.reached.len() < storages.len() {
            return Err(flaw!(
                "it keeps tensors where they have no name, such as in a dict's keys"
            ));
        }
        Ok(search.found)
    }

    fn visit(&mut self, id: Id, name: &str) -> Decoded<()> {
        if self.visits_left == 0 || self.inside.len() > DEEPEST {
            return Err(flaw!("its objects are nested over {DEEPEST} deep, or shared too often"));
        }
        self.visits_left -= 1;
        let in_name = |cause| if name.is_empty() { cause } else { flaw!("in {name}: {cause}") };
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

    fn visit_parts(&mut self, object: &'a Object, name: &str) -> Decoded<()> {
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

    fn short_name(&self, global: Id) -> &'a str {
        let name = self.pickle.text(global).unwrap_or_default();
        let is_known = ["torch.", "numpy.", "_codecs.", "builtins.", "__builtin__."];
        let is_known = is_known.iter().any(|module| name.starts_with(module));
        name.rsplit('.').next().filter(|_| is_known).unwrap_or_default()
    }

    /// None for any other kind of node.
    fn tensor(&mut self, id: Id) -> Decoded<Option<View>> {
        if Storage::at(self.pickle, id).is_some() {
            let (span, encoding) = self.storage(id, None)?;
            let length = span.length as usize / encoding.size();
            return View::packed(span, encoding, &[length], false).map(Some);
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
                Err(flaw!("quantized and sparse tensors are not supported"))
            }
            ("_reconstruct", _, Some(&[_, shape, dtype, is_fortran, data])) => {
                self.array(shape, dtype, self.pickle.size(is_fortran) == Some(1), data)
            }
            ("_frombuffer", &[data, dtype, shape, order], _) => {
                self.array(shape, dtype, self.pickle.text(order) == Some("F"), data)
            }
            ("_reconstruct" | "_frombuffer", _, _) => {
                Err(flaw!("this kind of array is not supported"))
            }
            _ => Ok(None),
        }
    }

    fn storage(&mut self, id: Id, dtype: Option<&Id>) -> Decoded<(&'a Span, Encoding)> {
        let storage = Storage::at(self.pickle, id).ok_or_else(malformed)?;
        let mut encoding = match dtype {
            Some(&dtype) => types::encoding(self.pickle.text(dtype).ok_or_else(malformed)?)?,
            None => storage.encoding()?,
        };
        encoding.is_big_endian = self.is_big_endian;
        self.reached.insert(storage.key);
        Ok((self.storages.get(storage.key).ok_or_else(malformed)?, encoding))
    }

    fn strided(
        &mut self,
        arguments: &[Id],
        dtype: Option<&Id>,
        flags: usize,
    ) -> Decoded<Option<View>> {
        let &[storage, offset, shape, strides, ..] = arguments else { return Err(malformed()) };
        let flags = arguments.get(flags).and_then(|&flags| self.pickle.object(flags));
        if flags.is_some_and(|flags| !flags.entries.is_empty()) {
            return Err(flaw!("a lazily conjugated or negated view is not supported"));
        }
        let (span, encoding) = self.storage(storage, dtype)?;
        let pickle = self.pickle;
        match (pickle.size(offset), pickle.sizes(shape), pickle.sizes(strides)) {
            (Some(offset), Some(shape), Some(strides)) if shape.len() == strides.len() => {
                let start = offset.saturating_mul(encoding.size()) as u64;
                let span = span.after(if shape.contains(&0) { 0 } else { start })?;
                View::strided(&span, encoding, &shape, &strides).map(Some)
            }
            _ => Err(malformed()),
        }
    }

    /// None for an array of strings or objects, which is searched like any other object.
    fn array(&mut self, shape: Id, dtype: Id, is_fortran: bool, data: Id) -> Decoded<Option<View>> {
        let pickle = self.pickle;
        let code = pickle.object(dtype).and_then(|dtype| {
            let order = pickle.text(*pickle.items(dtype.state?)?.get(1)?)?;
            Some(format!("{order}{}", pickle.text(*dtype.arguments.first()?)?))
        });
        let (code, shape) = code.zip(pickle.sizes(shape)).ok_or_else(malformed)?;
        let encoding = if code.contains('O') { None } else { npy::encoding(&code)? };
        let Some(encoding) = encoding else { return Ok(None) };
        let span = self.scratch.keep(&*self.bytes(data).ok_or_else(malformed)?)?;
        View::packed(&span, encoding, &shape, is_fortran).map(Some)
    }

    /// From the state of a Pillow image: its metadata, mode, size, palette and pixels.
    fn pillow(&mut self, state: &[Id]) -> Decoded<Option<View>> {
        let &[_, mode, size, _, data, ..] = state else { return Err(malformed()) };
        let channels = match self.pickle.text(mode).unwrap_or_default() {
            mode @ ("L" | "RGB" | "RGBA") => mode.len(),
            mode => return Err(flaw!("a Pillow image in mode {mode} is not supported")),
        };
        let (Some(&[width, height]), Some(bytes)) =
            (self.pickle.sizes(size).as_deref(), self.bytes(data))
        else {
            return Err(malformed());
        };
        self.unsigned(&bytes, &[height, width, channels])
    }

    fn unsigned(&mut self, bytes: &[u8], shape: &[usize]) -> Decoded<Option<View>> {
        let span = self.scratch.keep(bytes)?;
        View::packed(&span, types::encoding("ByteStorage")?, shape, false).map(Some)
    }

    fn bytes(&self, id: Id) -> Option<Cow<'a, [u8]>> {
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

    /// None for a key that has no short spelling.
    fn key(&self, id: Id, may_be_tuple: bool) -> Option<String> {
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
