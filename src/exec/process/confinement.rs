//! Has the kernel refuse a process tree any change to the user's files, and any TCP connection.
//!
//! A trial that hides a file is confined, since a program that misses one may write it anew, delete its
//! folder or download it. So may the shell script that started that program.

use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, path_beneath_rules,
};

/// The folder of a confined trial that takes its writes, and that is removed after it.
pub const SCRATCH_FOLDER: &str = "scratch";

const SHARED_MEMORY: &str = "/dev/shm";
/// The first version of Landlock that can refuse every way to destroy a file's contents.
const LEAST_VERSION: ABI = ABI::V3;

pub struct Confinement(RulesetCreated);

impl Confinement {
    /// Whether this kernel can confine a process.
    pub fn is_available() -> bool {
        ruleset().is_ok()
    }

    /// Allows changes in `trial_folder` alone. `users_paths` are known to be the user's.
    pub fn to_folder(trial_folder: &Path, users_paths: &[PathBuf]) -> io::Result<Self> {
        // Locks between processes are files there, but so may the user's be.
        let is_users = users_paths.iter().any(|path| path.starts_with(SHARED_MEMORY));
        let shared_memory = Some(Path::new(SHARED_MEMORY)).filter(|_| !is_users);
        let folders = shared_memory.into_iter().chain([trial_folder]);

        let entries = fs::read_dir("/dev")?.flatten().map(|entry| entry.path());
        let devices = entries.filter(|path| !path.is_symlink() && path != Path::new(SHARED_MEMORY));
        // CUDA names its threads by writing to `/proc`.
        let devices = devices.chain([PathBuf::from("/proc")]);

        let folder_rules = path_beneath_rules(folders, AccessFs::from_write(LEAST_VERSION));
        let device_rules = path_beneath_rules(devices, AccessFs::WriteFile | AccessFs::Truncate);
        let confined =
            ruleset().and_then(|rules| rules.add_rules(folder_rules.chain(device_rules)));
        confined.map(Self).map_err(io::Error::other)
    }

    /// Confines the calling thread, and all that it starts. That cannot be undone.
    pub fn enter(self) -> io::Result<()> {
        self.0.restrict_self().map(drop).map_err(io::Error::other)
    }
}

/// The rules that refuse everything. Where the kernel cannot refuse TCP, the agent still does.
fn ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(LEAST_VERSION))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessNet::ConnectTcp)?
        .create()
}
