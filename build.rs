//! Rebuilds the CLI when a file is added to the Python agent or the harness, or changes. It embeds both.

fn main() {
    println!("cargo::rerun-if-changed=src/python/seedprobe_agent");
    println!("cargo::rerun-if-changed=src/target/harness/files");
}
