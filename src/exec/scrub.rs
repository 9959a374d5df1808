//! Stars out the secrets in those files of a trial that another process wrote or had to read.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use walkdir::WalkDir;

use crate::base::{Result, secrets, write_json};
use crate::protocol::Plan;
use crate::trial::{EVENTS_FILE, PLAN_FILE};

/// How many folders down a trial's copies of the template can be, with those of its requests.
const DEPTH_OF_TEMPLATES: usize = 4;

/// Rewrites a file of text, if it holds a secret.
pub fn text_file(path: &Path) -> io::Result<()> {
    let mut text = fs::read(path)?;
    if secrets::star_out(&mut text) {
        File::options().write(true).open(path)?.write_all_at(&text, 0)?;
    }
    Ok(())
}

/// Rewrites the events in `folder` that quote the renderer. Each line keeps its length, since a
/// process may still be adding others.
pub fn events(folder: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(folder.join(EVENTS_FILE))?;
    let (mut reader, mut line, mut offset) = (BufReader::new(&file), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 {
        let kind = line.split(|&byte| byte == b'"').nth(3);
        if let (Some(b"chain" | b"kept"), Ok(event)) = (kind, str::from_utf8(line.trim_ascii_end()))
        {
            let clean = secrets::star_out_json(event);
            if clean != event && clean.len() <= event.len() {
                let padding = " ".repeat(event.len() - clean.len());
                file.write_all_at((clean + &padding).as_bytes(), offset)?;
            }
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(())
}

/// Rewrites the plan in `folder`, whose arguments a harness has read by now.
pub fn plan(folder: &Path, plan: &Plan) -> Result<()> {
    let hidden = plan.args.iter().map(|(name, value)| (name.clone(), secrets::hide(value).into()));
    let args = hidden.collect();
    if args == plan.args {
        return Ok(());
    }
    write_json(&folder.join(PLAN_FILE), &Plan { args, ..plan.clone() })
}

/// Rewrites the copies of the template in a trial's `folder`, once nothing needs them.
pub fn templates(folder: &Path) {
    let walk = WalkDir::new(folder).max_depth(DEPTH_OF_TEMPLATES).into_iter();
    let on_the_way = walk.filter_entry(|entry| {
        entry.depth() != 1 || ["template", "requests"].iter().any(|name| entry.file_name() == *name)
    });
    for entry in on_the_way.flatten().filter(|entry| entry.file_type().is_file()) {
        if entry.path().parent().is_some_and(|parent| parent.ends_with("template")) {
            let _ = text_file(entry.path());
        }
    }
}
