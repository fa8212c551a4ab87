"""The options of knowledge tracing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from knowstate.base import limits
from knowstate.base.errors import InputError, Option
from knowstate.options.declare import option
from knowstate.options.fitting import Constraints, Drawing, Pair, Search, Workers
from knowstate.options.reading import Source

PRESETS = ("learned", "none", "weak", "beck-chang")


def _preset_or_counts(name: str, priors: Any) -> Any:
    return limits.one_of(name, priors, PRESETS) if isinstance(priors, str) else priors


@dataclass(frozen=True, kw_only=True)
class FitOptions(Workers, Search, Constraints):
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
class ValidationOptions(FitOptions):
    folds: int = option(5, "Folds of students.", int, partial(limits.whole, least=2))


@dataclass(frozen=True, kw_only=True)
class BootstrapOptions(Drawing):
    replicates: int = option(
        400, "Draws of the posterior; at least 400 are made.", None, kw_only=False
    )
    log: Source = option(None, "The log that was fitted, if the fit was loaded from a file.", None)
