//! How slow work, such as indexing or a download, shows how far it is and is cancelled.

/// Hears about slow work, from any thread, and can stop it.
pub trait Progress: Send + Sync {
    /// `task` has got through `done` bytes, of `total` if that is known.
    fn report(&self, task: &str, done: u64, total: Option<u64>);
    /// `task` has ended, whether or not it succeeded.
    fn finish(&self, task: &str);
    /// Whether the user has asked for it to stop.
    fn is_cancelled(&self) -> bool;
}

/// Slow work in progress. Dropping it reports its end.
pub struct Task<'a> {
    progress: Option<&'a dyn Progress>,
    name: String,
    /// How many bytes it has to get through, once that is known.
    pub total: Option<u64>,
}

impl<'a> Task<'a> {
    /// Tells `progress` that the work has begun.
    pub fn start(progress: Option<&'a dyn Progress>, name: String, total: Option<u64>) -> Task<'a> {
        let task = Task { progress, name, total };
        task.report(0);
        task
    }

    /// Says how many bytes it has got through.
    pub fn report(&self, done: u64) {
        if let Some(progress) = self.progress {
            progress.report(&self.name, done, self.total);
        }
    }

    /// Whether the user has asked for it to stop.
    pub fn is_cancelled(&self) -> bool {
        self.progress.is_some_and(Progress::is_cancelled)
    }

    /// Reports, and fails with [`Error::Cancelled`](crate::Error::Cancelled) if the work is to stop.
    pub fn advance(&self, done: u64) -> crate::Result<()> {
        self.report(done);
        if self.is_cancelled() { Err(crate::Error::Cancelled) } else { Ok(()) }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if let Some(progress) = self.progress {
            progress.finish(&self.name);
        }
    }
}
