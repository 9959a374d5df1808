//! Lets the binary find libtorch without `LD_LIBRARY_PATH`.

fn main() {
    let lib = std::env::var("DEP_SEEDPROBE_TCH_LIBTORCH_LIB").expect("seedprobe-tch sets this");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{lib}");
}
