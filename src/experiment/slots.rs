//! The places for renders that run at once.

/// Each place, with the GPU that it is given.
#[derive(Clone)]
pub struct Slots(Vec<Option<String>>);

impl Default for Slots {
    fn default() -> Self {
        Self(vec![None])
    }
}

impl Slots {
    /// By default one job for each GPU. More jobs than GPUs share them.
    pub fn new(jobs: Option<u16>, gpus: &[String]) -> Self {
        let count = jobs.map_or(gpus.len().max(1), usize::from);
        Self((0..count).map(|slot| gpus.get(slot % gpus.len().max(1)).cloned()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn gpus(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(Option::as_deref)
    }

    /// Each place by itself.
    pub fn split(&self) -> Vec<Self> {
        self.0.iter().map(|gpu| Self(vec![gpu.clone()])).collect()
    }
}
