"""Spreading work over an executor. Results never depend on where a part of it ran."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from knowstate.base import limits, threads
from knowstate.base.errors import InputError
from knowstate.options.fitting import Replicating, Workers

T = TypeVar("T")
Progress = Callable[[int], object] | None
#: Work is cut into at most this many tasks: enough to keep a cluster busy and to lose little.
TASKS = 64


class Replicates(NamedTuple):
    """Each one's random stream depends on the seed and its number alone."""

    first: int
    end: int
    seed: int


def _on_threads(count: int, task: Callable[[], T]) -> T:
    with threads.using(count):
        return task()


def gather(
    tasks: Sequence[Callable[[], T]],
    workers: Workers,
    on_result: Callable[[], object] = lambda: None,
) -> list[T]:
    """Each task's result, in order. If a dead worker breaks the executor, the rest runs here."""
    results: dict[int, T] = {}
    if (executor := workers.executor) is not None:
        if not isinstance(executor, Executor):
            raise InputError(
                f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
                "for a Dask client pass client.get_executor()"
            )
        futures: dict[Future[T], int] = {}
        try:
            with suppress(BrokenExecutor):
                for number, task in enumerate(tasks):
                    futures[executor.submit(partial(_on_threads, workers.threads or 1, task))] = (
                        number
                    )
                for future in as_completed(futures):
                    results[futures[future]] = future.result()
                    on_result()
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
    run: Callable[[Replicates, Progress], T],
    numbers: range,
    options: Replicating,
    progress: Progress,
) -> list[T]:
    """The results of `run` on consecutive spans of the replicates."""
    if options.executor is None:
        return [run(Replicates(numbers.start, numbers.stop, options.seed), progress)]
    edges = (
        np.linspace(numbers.start, numbers.stop, min(len(numbers), TASKS) + 1).astype(int).tolist()
    )
    tasks = [
        partial(run, Replicates(first, end, options.seed), None) for first, end in pairwise(edges)
    ]
    return gather(tasks, options, lambda: progress and progress(len(numbers) // len(tasks)))


def replicates_of(count: Any, numbers_each: int, name: str = "replicates") -> int:
    replicates = limits.whole(name, count, 1, limits.MOST["replicates"])
    limits.within("numbers in one result", replicates * numbers_each, f"; ask for fewer {name}")
    return replicates
