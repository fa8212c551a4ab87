use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// Lets another thread cancel a job and read its progress.
#[derive(Default)]
pub struct Watch {
    cancelled: AtomicBool,
    finished: AtomicUsize,
}

impl Watch {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    pub fn finish_one(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    /// The replicates finished since the last call.
    pub fn take_finished(&self) -> usize {
        self.finished.swap(0, Relaxed)
    }
}
