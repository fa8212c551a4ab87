"""The settings of the EM driver, and its account of a climb."""

from typing import Any, NamedTuple

from knowstate import limits

TOLERANCE = 1e-6
MAX_ITERATIONS = 10_000

#: The core's account of a climb has these columns.
LOG_LIKELIHOOD, ITERATIONS, STOP, AGREEING, DISAGREEMENT = range(5)
STOP_REASONS = ("converged", "iteration limit", "step failed")
IMPOSSIBLE = 3


class Search(NamedTuple):
    monotone: bool
    starts: int
    seed: int
    tolerance: float
    max_iterations: int


def make_search(
    monotone: Any,
    starts: Any,
    seed: Any,
    tolerance: Any = TOLERANCE,
    max_iterations: Any = MAX_ITERATIONS,
) -> Search:
    return Search(
        bool(monotone),
        limits.whole("starts", starts, 1, limits.MOST["starts"]),
        limits.seed_of(seed),
        limits.number("tolerance", tolerance, 1e-300, 1e3),
        limits.whole("max_iterations", max_iterations),
    )


def describe_options(**options: Any) -> tuple[tuple[str, str], ...]:
    """The options of a call as text, for a report to show."""
    return tuple((name, repr(value)) for name, value in options.items())
