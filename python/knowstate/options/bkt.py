"""The options of knowledge tracing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from typing import Any

from knowstate.base import limits
from knowstate.base.errors import InputError, Option
from knowstate.options.declare import Options, option
from knowstate.options.fitting import Climbing, Constraints, Drawing, Pair, Threads, Workers, starts
from knowstate.options.reading import LogOptions, Source

PRESETS = ("learned", "none", "weak", "beck-chang")


MOST_FEATURES = 100


def _names(option: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    limits.whole(f"the number of {option}", len(names), 0, MOST_FEATURES)
    return tuple(dict.fromkeys(map(str, names)))


def _preset_or_counts(name: str, priors: Any) -> Any:
    return limits.one_of(name, priors, PRESETS) if isinstance(priors, str) else priors


@dataclass(frozen=True, kw_only=True)
class FitOptions(Workers, Climbing, Constraints):
    starts: int | None = starts(None, "; if not given, 8, and 16 more where those disagree")
    priors: str | Mapping[str, Pair | Mapping[Any, Pair]] | None = option(
        "learned",
        "Learned from all skills, none for maximum likelihood, a preset, or counts by rate.",
        PRESETS,
        _preset_or_counts,
    )
    covariates: Source = option(None, "Numbers per skill, for learned priors to follow.", PathLike)
    forgetting: bool = option(False, "Also fit a rate of forgetting.", bool)
    guess_slip_by: str | None = option(None, "A column whose classes get their own guess and slip.")
    learn_by: str | None = option(None, "A column whose classes get their own learn and forget.")
    initial_by: str | None = option(None, "A column whose classes get their own initial.")
    shrinkage: float | None = option(
        None,
        "A class's pull towards its skill, in answers; if not given, learned with the priors.",
        float,
        partial(limits.number, most=1e9),
    )
    warm_start: object = option(
        None, "An earlier model, as the first start. Add starts=1 for a quick update.", None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shrinkage is not None and {self.guess_slip_by, self.learn_by, self.initial_by} == {
            None
        }:
            raise InputError(
                "shrinkage pulls classes towards their skill, so it needs ",
                Option("guess_slip_by"),
                ", ",
                Option("learn_by"),
                " or ",
                Option("initial_by"),
            )


@dataclass(frozen=True, kw_only=True)
class Ingredients(Options):
    """Of individual tracing."""

    ability: bool = option(True, "Students differ in ability.", bool)
    drift: bool = option(True, "Ability may change.", bool)
    items: bool = option(True, "Items differ, if the log has items.", bool)
    spacing: bool = option(True, "Gaps between answers move the rates.", bool)
    history: bool = option(True, "Earlier answers move the rates.", bool)
    features: Sequence[str] | None = option(
        None, "Columns of numbers, known before each answer, that move the rates.", list, _names
    )


@dataclass(frozen=True, kw_only=True)
class IndividualOptions(Threads, Ingredients):
    forgetting: bool = option(True, "Students may forget.", bool)
    max_slip: float = option(
        1, "The cap on every slip rate.", float, partial(limits.number, least=1e-3)
    )
    max_guess: float = option(
        1, "The cap on every guess rate.", float, partial(limits.number, least=1e-3)
    )
    max_iterations: int = option(1000, "The most passes of the last climb.", int, limits.whole)


@dataclass(frozen=True, kw_only=True)
class EitherOptions(Ingredients, FitOptions):
    """Those of a call that fits plain or individual tracing."""

    individual: bool = option(
        False,
        "Fit individual tracing, which takes the options from ability to features, forgetting, the "
        "caps and max-iterations.",
        bool,
    )
    forgetting: bool = option(None, "Fit forgetting; by default only in individual tracing.", bool)

    def for_model(self, *others: str) -> FitOptions | IndividualOptions:
        """The options of the model that is chosen. `others` may be given though it lacks them."""
        kind = IndividualOptions if self.individual else FitOptions
        own = {each.name for each in fields(kind)}
        given = {
            each.name: value
            for each in fields(self)
            if (value := getattr(self, each.name)) is not each.default
        }
        for name in sorted(given.keys() - own - {"individual", *others}):
            raise InputError(
                Option(name),
                f" has no use in {'individual' if self.individual else 'plain'} tracing",
            )
        return kind(**{name: given[name] for name in given.keys() & own})


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(EitherOptions):
    folds: int = option(5, "Folds of students.", int, partial(limits.whole, least=2))


@dataclass(frozen=True, kw_only=True)
class CompareOptions(LogOptions, ValidationOptions):
    models: Sequence[str] | None = option(
        None,
        "Skill models, or columns of skills; if not given, all of an export's.",
        list,
        _names,
        kw_only=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.skill or self.kc_model:
            raise InputError("name the skill models to compare with ", Option("models"))


@dataclass(frozen=True, kw_only=True)
class BootstrapOptions(Drawing):
    replicates: int = option(
        400, "Draws of the posterior; at least 400 are made.", None, kw_only=False
    )
    log: Source = option(None, "The log that was fitted, if the fit was loaded from a file.", None)
