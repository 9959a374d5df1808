//! Compiles the C++ shim against the libtorch that torch-sys found.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The torch release that tch 0.24 binds.
const OLDEST_TORCH: (u32, u32) = (2, 11);

fn main() {
    let lib = PathBuf::from(env::var_os("DEP_TCH_LIBTORCH_LIB").expect("torch-sys sets this"));
    let root =
        env::var_os("LIBTORCH_INCLUDE").map_or_else(|| lib.with_file_name(""), PathBuf::from);
    let include = root.join("include");

    // torch-sys checks no version when LIBTORCH names a wheel.
    let Some((major, minor, patch)) = version(&include).filter(|v| (v.0, v.1) >= OLDEST_TORCH)
    else {
        println!(
            "cargo::error={} does not hold libtorch {}.{} or later; set LIBTORCH to the `torch` \
             folder of the release that your tch needs",
            root.display(),
            OLDEST_TORCH.0,
            OLDEST_TORCH.1
        );
        return;
    };
    println!("cargo::rustc-env=BUILT_WITH_TORCH={major}.{minor}.{patch}");
    println!("cargo::rustc-cfg=harness");

    let abi = env::var("LIBTORCH_CXX11_ABI").unwrap_or_else(|_| "1".into());
    let sources = ["draws", "generators", "ops", "script", "settings"];
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .opt_level(1)
        .debug(false)
        .flag("-isystem")
        .flag(&include)
        // As libtorch is built. Without it, some of its classes have other members.
        .define("NDEBUG", None)
        .define("_GLIBCXX_USE_CXX11_ABI", abi.as_str())
        .files(sources.map(|name| format!("cpp/{name}.cpp")))
        .compile("seedprobe_tap");
    println!("cargo::rerun-if-changed=cpp");

    // A link argument does not reach dependent crates, so they get the folder to repeat it with.
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", lib.display());
    println!("cargo::metadata=libtorch_lib={}", lib.display());
}

fn version(include: &Path) -> Option<(u32, u32, u32)> {
    let path = include.join("torch/headeronly/version.h");
    println!("cargo::rerun-if-changed={}", path.display());
    let header = fs::read_to_string(path).ok()?;
    let part = |name: &str| {
        let define = format!("#define TORCH_VERSION_{name} ");
        header.lines().find_map(|line| line.strip_prefix(&define)?.trim().parse().ok())
    };
    Some((part("MAJOR")?, part("MINOR")?, part("PATCH")?))
}
