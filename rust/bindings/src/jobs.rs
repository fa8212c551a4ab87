//! Runs a job on our own threads, without the GIL, while the caller listens for Ctrl-C.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use knowstate_core::{Error, Watch};
use pyo3::exceptions::{PyOverflowError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const POLL: Duration = Duration::from_millis(50);

thread_local! {
    /// The threads that this Python thread's jobs may use; all, if `None`.
    static THREADS: Cell<Option<usize>> = const { Cell::new(None) };
}

#[pyfunction]
pub fn threads() -> Option<usize> {
    THREADS.get()
}

#[pyfunction]
pub fn set_threads(count: Option<usize>) {
    THREADS.set(count);
}

/// Idle pools, each with the process that made it. The GIL is held whenever this is locked, so a
/// fork cannot catch it shut.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());
const MOST_IDLE: usize = 4;

fn idle(_: Python<'_>) -> MutexGuard<'static, Vec<(u32, ThreadPool)>> {
    let mut pools = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    // After a fork a pool's threads are gone, so it can be neither used nor dropped.
    (pools.extract_if(.., |(maker, _)| *maker != std::process::id())).for_each(std::mem::forget);
    pools
}

/// Each call has a pool to itself, so that it never waits behind another Python thread's.
fn borrow_pool(py: Python<'_>) -> PyResult<ThreadPool> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let (threads, mut pools) = (threads().unwrap_or(*CORES), idle(py));
    match pools
        .iter()
        .rposition(|(_, pool)| pool.current_num_threads() == threads)
    {
        Some(place) => Ok(pools.remove(place).1),
        None => (ThreadPoolBuilder::new().num_threads(threads).build())
            .map_err(|error| PyRuntimeError::new_err(error.to_string())),
    }
}

fn return_pool(py: Python<'_>, pool: ThreadPool) {
    let mut pools = idle(py);
    pools.push((std::process::id(), pool));
    if pools.len() > MOST_IDLE {
        pools.remove(0);
    }
}

pub fn run<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&Watch) -> knowstate_core::Result<T> + Send,
) -> PyResult<T> {
    run_reporting(py, None, job)
}

/// Calls `progress` now and then with the number of replicates newly finished.
pub fn run_reporting<T: Send>(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    job: impl FnOnce(&Watch) -> knowstate_core::Result<T> + Send,
) -> PyResult<T> {
    let (pool, watch) = (borrow_pool(py)?, &Watch::default());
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
                    ended => return PyResult::Ok(ended.expect("the job always sends its outcome")),
                }
            }
        })
    })?;
    return_pool(py, pool);
    attend(py)?;
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Error::TooManyStates)) => Err(PyOverflowError::new_err("too many states")),
        Ok(Err(Error::Cancelled)) => Err(PyRuntimeError::new_err("cancelled")),
        Err(panic) => {
            let text = (panic.downcast_ref::<String>().map(String::as_str))
                .or_else(|| panic.downcast_ref::<&str>().copied());
            Err(PyRuntimeError::new_err(format!(
                "a bug in knowstate's core: {}",
                text.unwrap_or_default()
            )))
        }
    }
}
