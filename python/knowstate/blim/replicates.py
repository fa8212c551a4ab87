"""Simulating from a model and refitting: the step that bootstraps and studies share."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, Option
from knowstate.base.labels import Array
from knowstate.blim.candidate import Candidate, Layout
from knowstate.data.responses.responses import Responses
from knowstate.estimation import parallel
from knowstate.options.fitting import Replicating

#: The numbers that are kept of each refit, besides its point.
STATISTICS = 7


class Design(NamedTuple):
    """Groups of students who answer the same items and have the same sampling weight."""

    booklets: BitSets
    students: Array
    weights: Array

    @classmethod
    def of(cls, responses: Responses) -> "Design":
        require_whole_counts(responses.counts)
        limits.within("students to simulate", responses.students)
        if responses.weights is None:
            booklets = responses.booklets
            return cls(
                BitSets.pack(booklets.items), booklets.students, np.ones(len(booklets.items))
            )
        rows = responses.take(responses.weighted_counts > 0)
        return cls(BitSets.pack(rows.answers >= 0), rows.counts, np.asarray(rows.weights))


class Experiment(NamedTuple):
    """What is simulated, what is fitted to it, and what is kept of each fit."""

    layout: Layout
    #: The replicates are simulated from these rows in turn.
    points: Array
    #: Per group.
    designs: list[Design]
    candidates: Sequence[Candidate]
    with_misfit: bool = False
    with_points: bool = False


class Refits(NamedTuple):
    """Replicates x candidates; `points` has a further axis."""

    log_likelihood: Array
    g2: Array
    x2: Array
    converged: Array
    #: The sum of the squared residuals of items and pairs; and the worst pair's and item's.
    misfit: Array
    worst_pair: Array
    worst_item: Array
    points: Array


def _run(
    experiment: Experiment, replicates: parallel.Replicates, progress: parallel.Progress
) -> dict[str, Array]:
    return _core.refit(experiment, replicates, progress)


def refit(
    experiment: Experiment, numbers: range, options: Replicating, progress: parallel.Progress
) -> Refits:
    parts = parallel.run_replicates(partial(_run, experiment), numbers, options, progress)
    shape = len(numbers), len(experiment.candidates)
    found = {name: np.concatenate([part[name] for part in parts]) for name in Refits._fields}
    points = found.pop("points").reshape(*shape, -1)
    return Refits(**{name: values.reshape(shape) for name, values in found.items()}, points=points)


def require_whole_counts(counts: Array) -> None:
    if (counts % 1).any():
        raise InputError(
            f"a count of {counts[counts % 1 > 0][0]:g} is no whole number of students; if the "
            "counts are sampling weights, name their column with ",
            Option("weight"),
        )
