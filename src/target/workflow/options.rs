//! Fits the user's options for ComfyUI to those that a probe needs. ComfyUI refuses two options for its
//! cache and two for where its models lie, and its own choice of a GPU overrides any other.

const NO_CACHE: &str = "--cache-none";
/// The cache that holds only the latest prompt's outputs, and so can be emptied by another.
const LATEST_ONLY: &str = "--cache-classic";
const ON_CPU: &str = "--cpu";
/// The options that ComfyUI takes in the place of `--cpu`.
const PLACES: [&str; 5] = ["--gpu-only", "--highvram", "--normalvram", "--lowvram", "--novram"];
const CHOICES_OF_A_GPU: [&str; 2] = ["--cuda-device", "--default-device"];

/// Where ComfyUI is to render.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Cpu,
    /// The only GPU that it is shown.
    ChosenGpu,
    /// Wherever its own options say.
    Open,
}

/// Whether the user runs ComfyUI with no cache.
pub fn lacks_cache(given: &[String]) -> bool {
    given.iter().any(|word| word == NO_CACHE)
}

/// The `given` options, without those that clash with `placement` or keep older outputs.
pub fn options_beside(given: &[String], placement: Placement) -> Vec<String> {
    let clashes = |option: &str| {
        option.starts_with("--cache-")
            || (placement == Placement::Cpu && (option == ON_CPU || PLACES.contains(&option)))
            || (placement != Placement::Open && CHOICES_OF_A_GPU.contains(&option))
    };
    let mut options = Vec::new();
    // The values of an option stay or go with it.
    let mut is_kept = true;
    for word in given {
        if word.starts_with("--") {
            is_kept = !clashes(word.split('=').next().unwrap_or(word));
        }
        options.extend(is_kept.then(|| word.clone()));
    }
    options.extend((placement == Placement::Cpu).then(|| ON_CPU.to_owned()));
    options.push(if lacks_cache(given) { NO_CACHE } else { LATEST_ONLY }.to_owned());
    options
}
