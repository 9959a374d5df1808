//! The code that is never given other values, and the code that is never blamed.

/// Texts that show TLS, a cipher or a hash table with a key of its own to be linked into a file.
const MARKS_OF_KEYS: &str = "rustls /ring-0. aws-lc aws_lc OpenSSL BoringSSL mbedtls wolfSSL crypto/tls \
    poly1305 /ahash-";
/// Parts of the names of their functions.
const NAMES_OF_KEYS: &str = "rustls ring:: aws_lc openssl tls:: mbedtls wolfssl poly1305 ahash foldhash \
    hashmap_random_keys RandomState";
/// Parts of the names of generators' functions.
const NAMES_OF_GENERATORS: &str = "rand:: rand_core:: rand_chacha:: chacha20::rng random_device";

/// The beginnings of the names of functions, and parts of the paths of source files, that only draw
/// for their callers.
const FUNCTIONS_OF_MACHINERY: &str = "std:: core:: alloc:: rand:: rand_ getrandom:: chacha20:: tch:: \
    torch_sys:: at:: c10:: atg_ at_manual_seed _start __libc";
const SOURCES_OF_MACHINERY: &str = "/include/c++/ /rustc/ /rustlib/src/ /rand-0. /rand_ /getrandom-0. \
    /chacha20-0. /tch-0. /torch-sys-0. /include/ATen/";

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split_whitespace()
}

/// Whether a file has code that makes keys. `names` says whether it holds a text.
pub fn shows_keys(names: impl Fn(&str) -> bool) -> bool {
    words(MARKS_OF_KEYS).any(names)
}

pub fn makes_keys(function: &str) -> bool {
    words(NAMES_OF_KEYS)
        .any(|name| function.match_indices(name).any(|(at, _)| begins_a_name(function, at)))
}

pub fn is_a_generators(function: &str) -> bool {
    words(NAMES_OF_GENERATORS)
        .any(|name| function.match_indices(name).any(|(at, _)| begins_a_name(function, at)))
}

fn begins_a_name(text: &str, at: usize) -> bool {
    !text[..at].ends_with(char::is_alphanumeric)
}

pub fn is_machinery(function: &str, source: Option<&str>) -> bool {
    match source {
        Some(file) => words(SOURCES_OF_MACHINERY).any(|part| file.contains(part)),
        None => {
            let name = function.trim_start_matches('<');
            words(FUNCTIONS_OF_MACHINERY).any(|start| name.starts_with(start))
        }
    }
}
