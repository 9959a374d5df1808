//! Rebuilds the CLI when a file is added to the Python agent, or changes. The CLI embeds that folder.

fn main() {
    println!("cargo::rerun-if-changed=src/python/seedprobe_agent");
}
