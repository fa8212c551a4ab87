"""A tracing model with known rates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.bkt.evaluation import Evaluation, evaluate
from knowstate.bkt.rate_tables import read_model
from knowstate.bkt.rates import (
    FORGET,
    INITIAL,
    LEARN,
    PARTS,
    RATES,
    Application,
    ClassTables,
    Rates,
    practice_to_mastery,
)
from knowstate.bkt.tracker import Tracker
from knowstate.errors import InputError, Option, listing
from knowstate.files.logs import read_log
from knowstate.labels import Array, locate, positions, texts
from knowstate.options.reading import FileOptions
from knowstate.results import Result, Saveable, Summary, immutable, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knowstate.bkt.family import Family

PREDICTIONS = (
    "known_before",
    "p_correct",
    "known_after",
    "known_next",
    "p_wrong",
    "known_smoothed",
)


class Regression(NamedTuple):
    slope: float
    intercept: float
    r_squared: float
    slope_se: float
    skills: int


@immutable
class Model(Result, Saveable, ClassTables):
    """Rates per skill, which predict, evaluate, simulate and track.

    A skill that the model lacks gets `fallback`. An item, resource or group that it lacks gets the
    rates of its skill.
    """

    rates: Rates
    #: Where the rates came from.
    notes: tuple[str, ...]

    def __init__(
        self,
        table: Any,
        *,
        by_item: Any = None,
        by_resource: Any = None,
        by_group: Any = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> None:
        """From a table of skills, shaped like `Fit.skills`; `forget` may be left out.

        `by_item` (guess, slip), `by_resource` (learn, forget) and `by_group` (initial) are shaped
        like the fit's tables of those names: skill, then the log's column, then the rates.
        """
        self.__setstate__(
            {
                "rates": read_model(
                    table,
                    (by_group, by_item, by_resource),
                    FileOptions(encoding=encoding, sheet=sheet),
                ),
                "notes": (),
            }
        )

    @staticmethod
    def of_rates(rates: Rates, notes: tuple[str, ...]) -> "Model":
        model = Model.__new__(Model)
        model.__setstate__({"rates": rates, "notes": notes})
        return model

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
        return pd.DataFrame(
            variant.values, rows, [RATES[rate] for rate in PARTS[number].rates], copy=True
        )

    def _apply(self, source: Any) -> Application:
        log, skills = read_log(source), self.rates.skills
        joined = [skill for skill in texts(skills) if "~~" in skill]
        if joined and log.answer_number is not None:
            raise InputError(
                f"the model has rates for the joined skill {listing(joined)}, but the log lists "
                "skills one by one; refit, or keep them joined by reading it with ",
                Option("separator", "none"),
            )
        applied = self.rates.apply(log)
        if applied.unseen.get("skill") == len(log):
            raise InputError(
                f"the model has none of the log's skills: it has {listing(skills, 4)}, and the log "
                f"{listing(log.skill.labels, 4)}; name the column that holds the model's with ",
                Option("skill"),
                f" from {listing(log.table.names, 40)}",
            )
        return applied

    def _without_log(self) -> "Model":
        return self

    def predict(self, log: Any, *, smoothed: bool = False) -> pd.DataFrame:
        """A row per row of the log, in its order and with a DataFrame's own index.

        `known_before` and `p_correct` use earlier answers only. `known_after` takes in the row's
        answer, and `known_next` the practice too. With `smoothed`, `known_smoothed` is the chance
        that the skill was known at the row, given the student's whole history.

        `result.attrs["unseen"]` counts the rows that fell back.
        """
        applied = self._apply(log)
        values, _ = applied.trace(6 if smoothed else 5)
        frame = pd.DataFrame(values, applied.log.index, PREDICTIONS[: values.shape[1]], copy=False)
        del frame["p_wrong"]
        frame.attrs["unseen"] = applied.unseen
        return frame

    def mastery(self, log: Any) -> pd.DataFrame:
        """Per student and skill: `mastery` after the last of so many `practices`."""
        applied = self._apply(log)
        log, (_, traced) = applied.log, applied.trace(0)
        order = np.lexsort(
            (log.skill.codes[traced["last_row"]], log.student.codes[traced["last_row"]])
        )
        rows = traced["last_row"][order]
        columns = {
            "student": log.student.take(rows).values(),
            "skill": log.skill.take(rows).values(),
            "mastery": traced["beliefs"][order, 0],
            "practices": traced["length"][order].astype(int),
        }
        frame = pd.DataFrame(columns)
        frame.attrs["unseen"] = applied.unseen
        return frame

    def _parameters_per_skill(self) -> Array:
        counts = np.zeros(len(self.rates.skills))
        forgets = self.rates.values[:, FORGET].any()
        for part, variant in zip(PARTS, self.rates.variants, strict=True):
            cells = np.bincount(variant.classes.skills, minlength=len(counts)) if variant else 1
            counts += cells * sum(bool(forgets) or rate != FORGET for rate in part.rates)
        return counts

    def evaluate(self, log: Any) -> Evaluation:
        """Score each answer's prediction from the answers before it."""
        applied = self._apply(log)
        places = positions(applied.log.skill.labels, self.rates.skills)
        parameters = np.append(self._parameters_per_skill(), 0)[places]
        return evaluate(applied.log, applied.chances(), applied.unseen, parameters)

    def simulate(
        self, design: Any = None, *, students: int = 100, practices: int = 10, seed: int = 0
    ) -> pd.DataFrame:
        """New answers to the rows of the log `design`, and whether the skill was `known` at each.

        Without a design, each of `students` has `practices` on every skill.
        """
        if design is None and any(self.rates.variants):
            raise InputError(
                "rates that vary by class need a design: a log with the columns of classes"
            )
        if design is None:
            shape = (
                limits.whole("students", students),
                len(self.rates.skills),
                limits.whole("practices", practices),
            )
            limits.within("numbers in one result", 4.0 * np.prod(shape, dtype=float))
            student, skill, _ = np.indices(shape, np.int32).reshape(3, -1)
            design = pd.DataFrame(
                {"student": student, "skill": self.rates.skills[skill], "correct": 1}
            )
        log, cells, tables, _ = self._apply(design)
        answers, known = log.histories().simulate(
            (log.correct, cells), tables, limits.seed_of(seed)
        )
        columns = [variant.classes.column for variant in self.rates.variants if variant]
        return replace(log, correct=answers).to_frame(*columns).assign(known=known)

    def tracker(self, log: Any = None) -> Tracker:
        """Live mastery per student and skill, starting after `log` if that is given."""
        tracker = Tracker(self)
        if log is not None:
            tracker._start_after(log)
        return tracker

    def practice_to_mastery(self, threshold: float = 0.95) -> pd.Series:
        """Per skill, the practices until a student knows it with this chance; inf if never."""
        initial, learn, forget = self.rates.values[:, [INITIAL, LEARN, FORGET]].T
        practices = practice_to_mastery(
            initial, learn, forget, limits.number("threshold", threshold)
        )
        return pd.Series(practices, self.rates.skills.rename("skill"), name="practice_to_mastery")

    def curves(self, skills: Any = None, practices: int = 20) -> pd.DataFrame:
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

    def _places(self, skills: Any, default: slice = slice(None)) -> Array:
        if skills is None:
            return np.arange(len(self.rates.skills))[default]
        return locate(
            [skills] if np.isscalar(skills) else skills, self.rates.skills, "skill", "the call"
        )

    def identifiability(self, skill: Any, log: Any = None, *, threshold: float = 0.95) -> "Family":
        """The models with the same performance curve as a skill, and how likely each is on `log`.

        A fit uses the log that it was fitted to, unless it was loaded from a file.
        """
        from knowstate.bkt.family import family_of

        return family_of(self, skill, self._log(log), limits.number("threshold", threshold))

    def _bounds(self, place: int) -> Array:
        """A skill's lowest and highest allowed value of each rate."""
        return np.array([np.zeros(len(RATES)), np.ones(len(RATES))])

    def _log(self, log: Any) -> Any:
        return None if log is None else read_log(log)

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

    def plot_learning(self, skills: Any = None, practices: int = 20) -> "Figure":
        """Performance and learning curves; by default of the first 8 skills."""
        from knowstate.plots.bkt import plot_learning

        return plot_learning(
            self.curves(self.rates.skills[self._places(skills, slice(8))], practices)
        )

    def plot_performance(self, log: Any = None, skills: Any = None) -> "Figure":
        """Observed against fitted performance; by default of the 6 skills with most answers."""
        if (log := self._log(log)) is None:
            raise InputError("this model holds no answers; pass the log")
        return self.evaluate(log).plot_performance(skills)

    def describe(self) -> Summary:
        return Summary(
            "Knowledge tracing model",
            {"skills": len(self.rates.skills)},
            self.notes,
            {"Skills": self.skills},
        )
