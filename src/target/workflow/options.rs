//! Fits the user's options for ComfyUI to those that a probe needs. ComfyUI refuses two options for its
//! cache, and two for where its models lie.

const NO_CACHE: &str = "--cache-none";
const ON_CPU: &str = "--cpu";
/// The options that ComfyUI takes in the place of `--cpu`.
const PLACES: [&str; 5] = ["--gpu-only", "--highvram", "--normalvram", "--lowvram", "--novram"];

/// The `given` options for a start that `has_cache` or not, and that must be on the CPU or need not.
pub fn options_beside(given: &[String], has_cache: bool, is_on_cpu: bool) -> Vec<String> {
    let clashes = |option: &str| {
        let is_for_cache =
            if has_cache { option == NO_CACHE } else { option.starts_with("--cache-") };
        is_for_cache || (is_on_cpu && (option == ON_CPU || PLACES.contains(&option)))
    };
    let mut options = Vec::new();
    // The values of an option stay or go with it.
    let mut is_kept = true;
    for word in given {
        if word.starts_with("--") {
            is_kept = !clashes(word);
        }
        options.extend(is_kept.then(|| word.clone()));
    }
    let own = [is_on_cpu.then_some(ON_CPU), (!has_cache).then_some(NO_CACHE)];
    options.extend(own.into_iter().flatten().map(str::to_owned));
    options
}
