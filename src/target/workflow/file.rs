//! Reads a workflow in ComfyUI's API format, from its own file or from a PNG that ComfyUI saved.

use std::io::Cursor;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Graph;
use crate::base::{OnFile, Result, decode_whole, from_pythons_json};
use crate::frames::png_texts;

const HOW_TO_EXPORT: &str =
    "open it in ComfyUI, choose File (or Workflow) > Export (API), and give that file";

pub fn read(path: &Path) -> Result<Graph> {
    parse(&std::fs::read(path).on_file("read", path)?).on_file("use the workflow", path)
}

pub fn parse(bytes: &[u8]) -> Result<Graph, String> {
    /// The body of a request, as scripts keep it.
    #[derive(Deserialize)]
    struct Request {
        prompt: Graph,
    }
    let text =
        if bytes.starts_with(b"\x89PNG") { text_in_png(bytes)? } else { decode_whole(bytes)? };
    let value: Value = from_pythons_json(&text)
        .map_err(|cause| format!("it is neither JSON nor a PNG that ComfyUI saved: {cause}"))?;
    let graph = if value["nodes"].is_array() {
        return Err(format!("it is in the editor's own format; {HOW_TO_EXPORT}"));
    } else if value["prompt"].is_object() && value["prompt"]["class_type"].is_null() {
        from_pythons_json(&text).map(|it: Request| it.prompt)
    } else {
        from_pythons_json(&text)
    };
    match graph {
        Ok(Graph(nodes)) if nodes.is_empty() => Err("it has no nodes".to_owned()),
        Ok(graph) => Ok(graph),
        Err(cause) => Err(format!("it is not in API format ({cause}); {HOW_TO_EXPORT}")),
    }
}

/// The workflow that made a picture: in API format if that is there, and else in the editor's.
fn text_in_png(bytes: &[u8]) -> Result<String, String> {
    let texts = png_texts(Cursor::new(bytes)).map_err(|it| format!("the PNG is damaged: {it}"))?;
    let place = |keyword: &str| ["prompt", "workflow"].iter().position(|it| *it == keyword);
    match texts.into_iter().filter(|it| place(&it.0).is_some()).min_by_key(|it| place(&it.0)) {
        Some((_, text)) => Ok(text),
        None => {
            Err("the PNG holds no workflow; editors and websites often remove it, so give the \
                     file as ComfyUI saved it"
                .to_owned())
        }
    }
}
