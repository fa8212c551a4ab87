//! Runs a job on our own threads, without the GIL, while the caller listens for Ctrl-C.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use knowstate_core::{Error, Watch};
use pyo3::exceptions::{PyOverflowError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const POLL: Duration = Duration::from_millis(50);

/// A pool of this size for this process. Holding the GIL keeps a fork from catching the lock shut.
fn pool(_: Python<'_>, threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    // Pools are never dropped: after a fork their threads are gone, and dropping would wait.
    static POOLS: Mutex<BTreeMap<(u32, usize), Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());

    let key = (std::process::id(), threads.unwrap_or(*CORES));
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(pool) = pools.get(&key) {
        return Ok(pool.clone());
    }
    let built = ThreadPoolBuilder::new().num_threads(key.1).build();
    let pool = Arc::new(built.map_err(|error| PyRuntimeError::new_err(error.to_string()))?);
    pools.insert(key, pool.clone());
    Ok(pool)
}

pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    job: impl FnOnce(&Watch) -> knowstate_core::Result<T> + Send,
) -> PyResult<T> {
    run_reporting(py, threads, None, job)
}

/// Calls `progress` now and then with the number of replicates newly finished.
pub fn run_reporting<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    job: impl FnOnce(&Watch) -> knowstate_core::Result<T> + Send,
) -> PyResult<T> {
    let (pool, watch) = (pool(py, threads)?, &Watch::default());
    let attend = |py: Python<'_>| {
        py.check_signals()?;
        progress.as_ref().map_or(Ok(()), |progress| {
            progress.call1(py, (watch.take_finished(),)).map(drop)
        })
    };
    let outcome = py.detach(|| {
        let (sender, receiver) = channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(|| job(watch))))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(attend).inspect_err(|_| watch.cancel())?
                    }
                    ended => return PyResult::Ok(ended.ok().and_then(Result::ok)),
                }
            }
        })
    })?;
    attend(py)?;
    match outcome {
        Some(Ok(value)) => Ok(value),
        Some(Err(Error::TooManyStates)) => Err(PyOverflowError::new_err("too many states")),
        Some(Err(Error::Cancelled)) | None => Err(PyRuntimeError::new_err(
            "internal error in knowstate's core",
        )),
    }
}
