"""A tracing model's rates, and what follows from them alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import Array, listed, locate, positions, texts
from knowstate.bkt.checks import RUN
from knowstate.bkt.rate_tables import read_model
from knowstate.bkt.rates import (
    FORGET,
    INITIAL,
    LEARN,
    PARTS,
    RATES,
    ClassTables,
    Rates,
    practice_to_mastery,
)
from knowstate.options.reading import FileOptions, Source
from knowstate.output.plots import bkt as plots
from knowstate.output.results import Result, immutable, lazy, table
from knowstate.output.saving import Saveable
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Regression(NamedTuple):
    slope: float
    intercept: float
    r_squared: float
    slope_se: float
    skills: int


class Curriculum(NamedTuple):
    """By each skill's text."""

    skills: dict[str, Any]
    #: The mastery that a long run of right answers reaches.
    ceilings: dict[str, float]
    items: dict[str, list[Any]]


@immutable
class Parameters(Result, Saveable, ClassTables):
    _is_individual: ClassVar[bool] = False
    rates: Rates
    #: Where the rates came from.
    notes: tuple[str, ...]

    def __init__(
        self,
        table: Source,
        *,
        by_item: Source = None,
        by_resource: Source = None,
        by_group: Source = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> None:
        """From a table of skills, shaped like `Fit.skills`; `forget` may be left out.

        `by_item` (guess, slip), `by_resource` (learn, forget) and `by_group` (initial) are shaped
        like the fit's tables of those names: skill, then the log's column, then the rates.
        """
        options = FileOptions(encoding=encoding, sheet=sheet)
        self.__setstate__(
            {"rates": read_model(table, (by_group, by_item, by_resource), options), "notes": ()}
        )

    def _rate_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rates.values, self.rates.skills.rename("skill"), RATES)

    @table
    def skills(self) -> pd.DataFrame:
        """Indexed by skill: initial, learn, guess, slip and forget."""
        return self._rate_table()

    @property
    def fallback(self) -> dict[str, float]:
        """The rates for a skill that the model lacks: the mean of those it has."""
        return dict(zip(RATES, self.rates.fallback.tolist(), strict=True))

    def _class_table(self, number: int) -> pd.DataFrame | None:
        if (variant := self.rates.variants[number]) is None:
            return None
        column, skills, labels = variant.classes
        rows = pd.MultiIndex.from_arrays(
            [self.rates.skills[skills], labels.tolist()], names=["skill", column]
        )
        return pd.DataFrame(variant.values, rows, PARTS[number].names, copy=True)

    def _parameters_per_skill(self) -> Array:
        counts = np.zeros(len(self.rates.skills))
        forgets = self.rates.values[:, FORGET].any()
        for part, variant in zip(PARTS, self.rates.variants, strict=True):
            strata = np.bincount(variant.classes.skills, minlength=len(counts)) if variant else 1
            counts += strata * sum(bool(forgets) or rate != FORGET for rate in part.rates)
        return counts

    @lazy
    def _after_runs(self) -> tuple[Array, Array]:
        """Per skill, a new student's mastery after a run of wrong answers, and of right ones."""
        return _core.mastery_after_runs(self.rates.values, RUN)

    def _items_of_skills(self) -> Iterable[tuple[int, Any]]:
        _, by_item, _ = self.rates.variants
        return zip(*by_item.classes[1:], strict=True) if by_item else ()

    @lazy
    def _curriculum(self) -> Curriculum:
        names, items = texts(self.rates.skills), defaultdict(list)
        for skill, item in self._items_of_skills():
            if item is not None:
                items[names[skill]].append(item)
        return Curriculum(
            dict(zip(names, self.rates.skills.tolist(), strict=True)),
            dict(zip(names, self._after_runs[1].tolist(), strict=True)),
            dict(items),
        )

    def _without_log(self) -> Self:
        return self

    def _bounds(self, place: int) -> Array:
        """A skill's lowest and highest allowed value of each rate."""
        return np.array([np.zeros(len(RATES)), np.ones(len(RATES))])

    def _places(self, skills: Any, default: slice = slice(None)) -> Array:
        if skills is None:
            return np.arange(len(self.rates.skills))[default]
        return locate(listed(skills), self.rates.skills, "skill", "the call")

    def practice_to_mastery(self, threshold: float = 0.95) -> pd.Series:
        """Per skill, the practices until this share of all students know it; inf if never.

        A tutor sees each student's answers, and so declares most of them far sooner: see
        `practice_until_declared`.
        """
        initial, learn, forget = self.rates.values[:, [INITIAL, LEARN, FORGET]].T
        practices = practice_to_mastery(
            initial, learn, forget, limits.number("threshold", threshold)
        )
        return pd.Series(practices, self.rates.skills.rename("skill"), name="practice_to_mastery")

    def curves(self, skills: object = None, practices: int = 20) -> pd.DataFrame:
        """Per skill and earlier practices: the chance of knowing and of a right answer."""
        chosen = self.skills.iloc[self._places(skills)]
        initial, learn, guess, slip, forget = chosen[list(RATES)].to_numpy().T[..., None]
        steps = np.arange(limits.whole("practices", practices, 1, 10**6) + 1)
        limits.within("numbers in one result", len(chosen) * len(steps))
        plateau = np.divide(learn, learn + forget, np.zeros_like(learn), where=learn + forget > 0)
        known = plateau + (initial - plateau) * (1 - learn - forget) ** steps
        columns = {
            "known": known.ravel(),
            "p_correct": (guess + known * (1 - slip - guess)).ravel(),
        }
        return pd.DataFrame(
            columns, pd.MultiIndex.from_product([chosen.index, steps], names=["skill", "practice"])
        )

    def regress_initial(self, covariate: Mapping[Any, float] | pd.Series) -> Regression:
        """The least-squares line of `initial` on a number per skill, such as log word frequency."""
        from scipy.stats import linregress

        given = pd.to_numeric(pd.Series(covariate), errors="coerce").astype(float)
        places = positions(given.index, self.rates.skills)
        usable = (places >= 0) & np.isfinite(given.to_numpy())
        if usable.sum() < 3 or given[usable].nunique() < 2:
            raise InputError(
                "the covariate must give numbers, not all equal, for at least 3 of the model's "
                "skills"
            )
        line = linregress(given[usable], self.rates.values[places[usable], INITIAL])
        slope, intercept, r, error = np.nan_to_num(
            [line.slope, line.intercept, line.rvalue, line.stderr]
        ).tolist()
        return Regression(slope, intercept, r**2, error, int(usable.sum()))

    def plot_learning(self, skills: object = None, practices: int = 20) -> "Figure":
        """Performance and learning curves; by default of the first 8 skills."""
        return plots.plot_learning(
            self.curves(self.rates.skills[self._places(skills, slice(8))], practices)
        )

    def describe(self) -> Summary:
        return Summary(
            "Knowledge tracing model",
            {"skills": len(self.rates.skills)},
            self.notes,
            {"Skills": self.skills},
        )
