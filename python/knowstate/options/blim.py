"""The options of knowledge structures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.options.declare import Options, option
from knowstate.options.fitting import (
    Climbing,
    Constraints,
    Drawing,
    Pinning,
    Replicating,
    Seed,
    Threads,
    starts,
)
from knowstate.options.reading import Source

METHODS = {"ml": "maximum likelihood", "md": "minimum discrepancy", "mdml": "MDML"}
RULES = ("dina", "dino", "gdina")
BOUNDS = (1.0, 0.5, 0.25, 0.1)


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def _falling(name: str, bounds: Any) -> tuple[float, ...]:
    listed = list(bounds) if isinstance(bounds, Iterable) else [bounds]
    if not listed:
        raise InputError(f"{name} must hold at least one number")
    return tuple(sorted({limits.number(name, bound, 1e-6) for bound in listed}, reverse=True))


@dataclass(frozen=True, kw_only=True)
class Searching(Climbing, Threads):
    starts: int | None = starts(
        None, "; if not given, 32; 8 for higher-order, and 1 for md and mdml"
    )
    weight: str | None = option(None, "The column of sampling weights.", None)
    group: str | None = option(
        None, "The column of groups or occasions, which share the items' rates.", None
    )
    distribution: str = option(
        "free",
        "A probability per state, or a curve per skill in one trait.",
        ("free", "higher-order"),
    )


@dataclass(frozen=True, kw_only=True)
class FitOptions(Searching, Constraints):
    rule: str | Mapping[Any, str] | None = option(
        None,
        "How an item's skills combine; dina unless the structure has its own. With auto, tests "
        "choose.",
        (*RULES, "auto"),
        lambda _, rule: rule,
    )
    method: str = option(
        "ml", "Maximum likelihood, or a kind of minimum discrepancy.", tuple(METHODS)
    )
    solver: str = option("exact", "How the caps are enforced.", ("exact", "barrier"))


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Searching, Replicating, Pinning):
    bounds: Iterable[float] = option(BOUNDS, "The caps on slip and guess.", numbers, _falling)
    criterion: str = option("bic", "What ranks the candidates.", ("bic", "aic", "g2", "x2"))
    bootstrap: int = option(
        0, "Simulate so many data sets from each fit, and count who wins them.", int
    )


@dataclass(frozen=True, kw_only=True)
class BootstrapOptions(Drawing):
    replicates: int = option(1000, "The data sets to simulate and refit.", None, kw_only=False)
    starts: int = starts(1, " in each replicate")


@dataclass(frozen=True, kw_only=True)
class ResamplingOptions(Replicating):
    max_slip: float | None = option(
        None, "The cap on every slip rate.", float, partial(limits.number, least=1e-3)
    )
    max_guess: float | None = option(
        None, "The cap on every guess rate.", float, partial(limits.number, least=1e-3)
    )
    effort: float = option(
        1,
        "Multiplies the work that each search may do.",
        float,
        partial(limits.number, least=1e-3, most=1e4),
    )
    resamples: int = option(
        20,
        "Search again in so many random halves of the students.",
        int,
        partial(limits.whole, least=0, most=10_000),
    )
    weight: str | None = option(None, "The column of sampling weights.", None)


@dataclass(frozen=True, kw_only=True)
class ProposeOptions(ResamplingOptions):
    start: Source = option(None, "A structure to change no more than the data demand.", None)
    family: str | None = option(
        None, "Search this family alone.", ("prerequisites", "skills", "states")
    )
    held_out: float = option(
        0.25, "The share of students who judge the finalists.", float, limits.number
    )
    count: int = option(5, "The most finalists to keep.", None, limits.whole)
    max_states: int = option(
        2000,
        "The most states of a proposal.",
        int,
        partial(limits.whole, least=2, most=limits.MOST["states"]),
    )


@dataclass(frozen=True, kw_only=True)
class RelaxOptions(Threads):
    ceiling: float = option(0.5, "The highest cap.", None, limits.number)
    step: float = option(
        0.05, "How far a cap rises at a time.", None, partial(limits.number, least=1e-3)
    )


@dataclass(frozen=True, kw_only=True)
class AdaptiveOptions(Options):
    confidence: float = option(0.9, "Stop once a state is as likely as this.", None, limits.number)
    max_items: int | None = option(None, "Stop after so many items.", None, limits.whole)


@dataclass(frozen=True, kw_only=True)
class AdaptiveRun(AdaptiveOptions, Seed, Threads):
    students: "int | Source" = option(
        1000, "How many to simulate, or real responses.", None, kw_only=False
    )


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Replicating):
    items: int = option(20, "Items in the test.", int)
    states: int = option(200, "States in each structure.", int)
    students: int = option(
        1000,
        "Students in each data set.",
        int,
        partial(limits.whole, most=limits.MOST["students to simulate"]),
    )
    data_sets: int = option(100, "Data sets per noise level.", int)
    wrong_structures: int = option(
        2, "Random rivals of the true structure.", int, partial(limits.whole, most=1000)
    )
    distances: Iterable[float] | None = option(
        None, "Instead, candidates this far from the truth.", numbers
    )
    true_bounds: Iterable[float] = option(BOUNDS, "The noise levels.", numbers, _falling)
    fit_bounds: Iterable[float] = option(BOUNDS, "The caps in the fits.", numbers, _falling)
    monotone: bool = option(False, "Keep guess + slip at most 1.", bool)
    starts: int = starts(1)
