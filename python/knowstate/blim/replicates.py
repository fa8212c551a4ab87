"""Simulating from a model and refitting: the step that bootstraps and studies share."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from knowstate import _core, limits, parallel
from knowstate.bitsets import BitSets
from knowstate.blim.model import Model
from knowstate.errors import InputError
from knowstate.labels import Array
from knowstate.rules import Rules
from knowstate.search import Search

#: A refit's results start with these, and go on with its point.
LOG_LIKELIHOOD, G2, X2, CONVERGED, POINT = range(5)


class Candidate(NamedTuple):
    """A structure and how to fit it, as the core takes them."""

    states: BitSets
    slots: Array
    rules: Array
    search: Search
    method: str = "ml"
    barrier: bool = False
    warm: Array | None = None

    @classmethod
    def of(cls, states: BitSets, rules: Rules, search: Search) -> "Candidate":
        slots, table = rules.parameters()
        return cls(states, slots.ravel(), table, search)

    def starting_from(self, model: Model) -> "Candidate":
        rates = np.empty(len(self.rules))
        rates[self.slots] = model.rates.ravel()
        return self._replace(warm=np.concatenate([rates, model.probability]))


def _run(
    generator: tuple[BitSets, Array],
    design: tuple[Array, Array],
    candidates: Sequence[Candidate],
    kept: int,
    replicates: tuple[int, int, int],
    threads: int | None,
    progress: parallel.Progress,
) -> Array:
    return _core.blim_refit(
        _core.Blim(*generator), design, candidates, kept, replicates, threads, progress
    )


def refit(
    generator: Model,
    booklets: tuple[Array, Array],
    candidates: Sequence[Candidate],
    *,
    kept: int,
    numbers: range,
    seed: int,
    threads: int | None,
    executor: Executor | None,
    progress: parallel.Progress,
) -> Array:
    """Replicates x candidates x results, with `kept` values of each point.

    `booklets` are the sets of items that students answer, and how many students answer each.
    """
    items, students = booklets
    limits.within("students to simulate", students.sum())
    design = (items.astype(np.int8) - 1, students)
    run = partial(_run, (generator.structure.bits, generator.point), design, candidates, kept)
    rows = parallel.run_replicates(run, numbers, seed, threads, executor, progress)
    return rows.reshape(len(numbers), len(candidates), POINT + kept)


def require_whole_counts(counts: Array) -> None:
    if (counts % 1).any():
        raise InputError(
            f"a count of {counts[counts % 1 > 0][0]:g} is no whole number of students, which "
            "this needs"
        )
