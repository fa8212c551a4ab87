"""The options that both models have."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from knowstate.base import limits
from knowstate.options.declare import Options, option

#: One value for all, or a mapping from items or skills to their own.
PerLabel: TypeAlias = float | Mapping[Any, float]
Pair: TypeAlias = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Threads(Options):
    threads: int | None = option(
        None, "Threads to use; all, if not given.", int, partial(limits.whole, most=1024)
    )


@dataclass(frozen=True, kw_only=True)
class Workers(Threads):
    executor: Executor | None = option(
        None, "Where tasks run. The result does not depend on it.", None
    )


@dataclass(frozen=True, kw_only=True)
class Seed(Options):
    seed: int = option(
        0, "The seed of everything random.", int, lambda _, seed: limits.seed_of(seed)
    )


@dataclass(frozen=True, kw_only=True)
class Replicating(Seed, Workers):
    progress: bool | None = option(None, "Whether to show a bar; by default on a terminal.", None)


@dataclass(frozen=True, kw_only=True)
class Drawing(Replicating):
    level: float = option(0.95, "The level of the intervals.", None, limits.number)


@dataclass(frozen=True, kw_only=True)
class Monotone(Options):
    monotone: bool = option(
        True, "Keep guess + slip at most 1.", bool, lambda _, value: bool(value)
    )


@dataclass(frozen=True, kw_only=True)
class Climbing(Seed, Monotone):
    tolerance: float = option(
        1e-6,
        "Stop when less than this is left to gain in log-likelihood.",
        float,
        partial(limits.number, least=1e-300, most=1e3),
    )
    max_iterations: int = option(10_000, "The most steps per start.", int, limits.whole)


def starts(default: int | None, note: str = "") -> Any:
    check = partial(limits.whole, most=limits.MOST["starts"])
    return option(default, f"Starts of the search{note}.", int, check)


@dataclass(frozen=True, kw_only=True)
class Search(Climbing):
    """The settings of the EM driver."""

    starts: int = starts(8)


@dataclass(frozen=True, kw_only=True)
class Pinning(Monotone):
    """Each maps a rate to its setting, which may in turn be a mapping by item or skill."""

    fixed: Mapping[str, PerLabel] | None = option(None, "By rate, a value: {'guess': 0.25}.", None)
    ties: Mapping[str, str | Sequence[Iterable[object]]] | None = option(
        None, "By rate, 'all' or lists of labels that share it: {'slip': [['a', 'b']]}.", None
    )
    priors: str | Mapping[str, Pair | Mapping[Any, Pair]] | None = option(
        None, "By rate, (yes, no) counts or a Prior.", None
    )


@dataclass(frozen=True, kw_only=True)
class Constraints(Pinning):
    max_slip: PerLabel = option(1, "The cap on every slip rate.", float)
    max_guess: PerLabel = option(1, "The cap on every guess rate.", float)
    bounds: Mapping[str, Pair | Mapping[Any, Pair]] | None = option(
        None, "By rate, (lower, upper).", None
    )


def settings_of(options: Options, **instead: object) -> tuple[tuple[str, str], ...]:
    """Those that bear on the result, as text for a report and a saved fit."""
    shown = vars(options) | instead
    return tuple((name, repr(shown[name])) for name in shown if name not in ("threads", "executor"))
