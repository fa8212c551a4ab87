"""Spreading work over an executor. Results never depend on where a part of it ran."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from knowstate import limits
from knowstate.errors import InputError
from knowstate.labels import Array

T = TypeVar("T")
Progress = Callable[[int], object] | None

#: Work is cut into at most this many tasks: enough to keep a cluster busy and to lose little.
TASKS = 64
#: An interval is rough if its draws are worth fewer independent ones than this.
FEW_DRAWS = 30


def threads_per_task(threads: int | None, executor: Executor | None) -> int | None:
    """All cores here; on an executor, one per task unless the caller says otherwise."""
    return limits.threads_of(1 if threads is None and executor is not None else threads)


def gather(
    tasks: Sequence[Callable[[], T]],
    executor: Executor | None,
    on_result: Callable[[T], object] = bool,
) -> list[T]:
    """Each task's result, in order. If a dead worker breaks the executor, the rest runs here."""
    results: dict[int, T] = {}
    if executor is not None:
        if not isinstance(executor, Executor):
            raise InputError(
                f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
                "for a Dask client pass client.get_executor()"
            )
        futures: dict[Future[T], int] = {}
        try:
            with suppress(BrokenExecutor):
                for number, task in enumerate(tasks):
                    futures[executor.submit(task)] = number
                for future in as_completed(futures):
                    results[futures[future]] = future.result()
                    on_result(results[futures[future]])
        finally:
            for future in futures:
                future.cancel()
    return [results[number] if number in results else task() for number, task in enumerate(tasks)]


@contextmanager
def progress_bar(total: int, wanted: bool | None, unit: str = "replicates") -> Iterator[Progress]:
    """On standard error; by default only if that is a terminal."""
    if not (wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())):
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=f" {unit}", leave=False, delay=0 if wanted else 0.3) as bar:
        yield bar.update


def run_replicates(
    run: Callable[[tuple[int, int, int], int | None, Progress], T],
    numbers: range,
    seed: int,
    threads: int | None,
    executor: Executor | None,
    progress: Progress,
) -> list[T]:
    """The results of `run((first, end, seed), threads, progress)` on consecutive spans."""
    seed, threads = limits.seed_of(seed), threads_per_task(threads, executor)
    if executor is None:
        return [run((numbers.start, numbers.stop, seed), threads, progress)]
    edges = np.linspace(numbers.start, numbers.stop, min(len(numbers), TASKS) + 1).astype(int)
    tasks = [partial(run, (*span, seed), threads, None) for span in pairwise(edges.tolist())]
    return gather(tasks, executor, lambda _: progress and progress(len(numbers) // len(tasks)))


def replicates_of(count: Any, numbers_each: int, name: str = "replicates") -> int:
    replicates = limits.whole(name, count, 1, limits.MOST["replicates"])
    limits.within("numbers in one result", replicates * numbers_each, f"; ask for fewer {name}")
    return replicates


def intervals(draws: Array, estimates: Array, level: float) -> dict[str, Array]:
    """Per column of posterior draws: its SD, and the central interval, stretched to its estimate.

    No draw lies on a bound, although the estimate and the truth may.
    """
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    return {
        "se": draws.std(axis=0, ddof=1),
        "low": np.minimum(low, estimates),
        "high": np.maximum(high, estimates),
    }
