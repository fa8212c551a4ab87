"""How well predictions match answers. Errors treat the student, not the answer, as the unit."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.errors import InputError, counted
from knowstate.labels import Array, locate, positions
from knowstate.log import Log
from knowstate.responses import reading_notes
from knowstate.results import Result, Summary, immutable, table
from knowstate.tables.table import NO_ANSWER

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS = ("auc", "rmse", "log_loss", "accuracy")


class Scores(NamedTuple):
    """Metrics x groups: each estimate, and each answer's first-order influence on it."""

    values: Array
    influence: Array


def _auc(chance: Array, right: Array, groups: Array) -> tuple[Array, Array]:
    """Ties count half. A placement is the share of opposite answers that it ranks rightly."""
    order = chance.argsort()
    if last := groups.max():  # NumPy sorts small integers by radix.
        order = order[groups[order].astype(np.min_scalar_type(last)).argsort(kind="stable")]
    is_new = np.append(True, (np.diff(chance[order]) != 0) | (np.diff(groups[order]) != 0))
    level = np.empty(len(order), np.intp)
    level[order] = is_new.cumsum() - 1
    shares, sizes = [], []
    for kind in (right, ~right):
        at_level, size = np.bincount(level, kind), np.bincount(groups, kind)
        below = (at_level.cumsum() - at_level / 2)[level] - (size.cumsum() - size)[groups]
        shares.append(below / size[groups])
        sizes.append(size)
    placement = np.where(right, shares[1], 1 - shares[0])
    auc = np.bincount(groups, placement * right) / sizes[0]
    return auc, (placement - auc[groups]) / np.where(right, sizes[0][groups], sizes[1][groups])


def _score(chance: Array, right: Array, groups: Array) -> Scores:
    answers = np.bincount(groups)

    def mean(values: Array) -> tuple[Array, Array]:
        means = np.bincount(groups, values) / answers
        return means, (values - means[groups]) / answers[groups]

    with np.errstate(divide="ignore", invalid="ignore"):
        squared, on_squared = mean((chance - right) ** 2)
        found = [
            _auc(chance, right, groups),
            (np.sqrt(squared), on_squared / (2 * np.sqrt(np.maximum(squared, 1e-300)))[groups]),
            mean(-np.log(np.maximum(np.where(right, chance, 1 - chance), 1e-300))),
            mean(((chance >= 0.5) == right).astype(float)),
        ]
    return Scores(*map(np.array, zip(*found, strict=True)))


def _standard_errors(influence: Array, students: Array, groups: Array) -> Array:
    """The spread that resampling students would give, to first order."""
    clusters, pairs = pd.factorize(groups.astype(np.int64) << 32 | students)
    owner = pairs >> 32
    count = np.bincount(owner)
    correction = np.divide(count, count - 1, np.full(len(count), np.nan), where=count > 1)
    return np.sqrt(
        correction * [np.bincount(owner, np.bincount(clusters, row) ** 2) for row in influence]
    )


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


@immutable
class Difference(Result):
    """One evaluation minus another, on the same answers."""

    #: Metrics x (the first's, the second's, the standard error of their difference).
    values: Array

    @table
    def table(self) -> pd.DataFrame:
        first, second, error = self.values.T
        columns = {"first": first, "second": second, "difference": first - second, "se": error}
        return pd.DataFrame(columns, pd.Index(METRICS, name="metric"))

    def to_dict(self) -> dict[str, Any]:
        return {"table": self.table}

    def describe(self) -> Summary:
        verdict = [
            "A difference of under two standard errors could be chance. It is fair only if "
            "neither model was fitted to these students."
        ]
        return Summary("Paired difference", {}, verdict, {"First minus second": self.table})


@immutable
class Evaluation(Result):
    """Predictions beside answers. An answer with several skills is scored once, by their mean."""

    log: Log
    #: Per row of the log.
    p_correct: Array
    fallbacks: tuple[tuple[str, int], ...]
    #: Per skill of the log: the model's number of parameters; None after cross-validation.
    parameters: Array | None

    @property
    def unseen(self) -> dict[str, int]:
        """The rows that fell back for a new skill, item, resource or group."""
        return dict(self.fallbacks)

    @cached_property
    def _answers(self) -> tuple[Array, Array, Array]:
        """Each answer's prediction, outcome and student."""
        log, chance = self.log, self.p_correct
        if log.answer_number is not None:
            chance = pd.Series(chance).groupby(log.answer_number).transform("mean").to_numpy()
        rows = log.first_of_answer() & (log.correct != NO_ANSWER)
        return chance[rows], log.correct[rows] == 1, log.student.codes[rows]

    @cached_property
    def _scores(self) -> Scores:
        chance, right, students = self._answers
        return _score(chance, right, np.zeros_like(students))

    def _errors(self, influence: Array) -> Array:
        students = self._answers[2]
        return _standard_errors(influence, students, np.zeros_like(students))[:, 0]

    @property
    def answers(self) -> int:
        return len(self._answers[0])

    @property
    def auc(self) -> float | None:
        """None if the answers are all alike; `auc_objection` then says so."""
        return _or_none(self._scores.values[0, 0])

    @property
    def auc_objection(self) -> str:
        if self.auc is not None:
            return ""
        return (
            "AUC is undefined: it compares right answers with wrong ones, and all are "
            f"{'right' if self._answers[1][0] else 'wrong'}."
        )

    @property
    def auc_se(self) -> float | None:
        return _or_none(self._errors(self._scores.influence[:1])[0])

    @property
    def rmse(self) -> float:
        return float(self._scores.values[1, 0])

    @property
    def log_loss(self) -> float:
        return float(self._scores.values[2, 0])

    @property
    def accuracy(self) -> float:
        return float(self._scores.values[3, 0])

    @property
    def log_likelihood(self) -> float:
        return -self.log_loss * self.answers

    def _criterion(self, charge: float) -> float | None:
        return (
            None
            if self.parameters is None
            else float(charge * self.parameters.sum() - 2 * self.log_likelihood)
        )

    @property
    def aic(self) -> float | None:
        """Meant for the log that the model was fitted to, as is `bic`."""
        return self._criterion(2)

    @property
    def bic(self) -> float | None:
        return self._criterion(np.log(self.answers))

    @table
    def overall(self) -> pd.DataFrame:
        """Each metric with its standard error."""
        columns = {"value": self._scores.values[:, 0], "se": self._errors(self._scores.influence)}
        return pd.DataFrame(columns, pd.Index(METRICS, name="metric"))

    @table
    def skills(self) -> pd.DataFrame:
        """The metrics per skill, each from that skill's own predictions; NaN where undefined."""
        log, rows = self.log, self.log.correct != NO_ANSWER
        groups, labels = log.skill.take(rows).compact()
        values, influence = _score(self.p_correct[rows], log.correct[rows] == 1, groups)
        frame = pd.DataFrame(values.T, labels.rename("skill"), METRICS)
        frame.insert(0, "answers", np.bincount(groups))
        frame.insert(
            2, "auc_se", _standard_errors(influence[:1], log.student.codes[rows], groups)[0]
        )
        frame["log_likelihood"] = -frame["log_loss"] * frame["answers"]
        if self.parameters is not None:
            parameters = self.parameters[positions(labels, log.skill.labels)]
            frame["aic"] = 2 * parameters - 2 * frame["log_likelihood"]
            frame["bic"] = np.log(frame["answers"]) * parameters - 2 * frame["log_likelihood"]
        return frame

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """Per equally wide range of predictions: their mean, and the share of right answers."""
        chance, right, _ = self._answers
        bins = limits.whole("bins", bins, 1, 10_000)
        lower = pd.Index(np.minimum(np.floor(chance * bins), bins - 1) / bins, name="from")
        ranges = pd.DataFrame({"predicted": chance, "observed": right}, lower).groupby("from")
        return ranges.mean().assign(answers=ranges.size())

    @property
    def calibration_error(self) -> float:
        """The mean gap between predicted and observed over the ten ranges, weighted by answers."""
        ranges = self.calibration()
        return float(
            np.average((ranges["predicted"] - ranges["observed"]).abs(), weights=ranges["answers"])
        )

    def versus(self, other: "Evaluation") -> Difference:
        """This evaluation minus another of the same log, with paired standard errors."""
        if not isinstance(other, Evaluation) or not all(
            map(np.array_equal, self._answers[1:], other._answers[1:])
        ):
            raise InputError("a paired difference needs two evaluations of the same log")
        errors = self._errors(self._scores.influence - other._scores.influence)
        return Difference(np.column_stack([self._scores.values, other._scores.values, errors]))

    def performance(self) -> pd.DataFrame:
        """Per skill and earlier practices: the observed and fitted share of right answers."""
        log, rows = self.log, self.log.correct != NO_ANSWER
        frame = pd.DataFrame(
            {
                "skill": log.skill.values(),
                "practice": log.histories().places(),
                "observed": log.correct,
                "fitted": self.p_correct,
            }
        )
        groups = frame[rows].groupby(["skill", "practice"])
        return groups.mean().assign(answers=groups.size())

    def plot_performance(self, skills: Any = None) -> "Figure":
        """Observed against fitted performance; by default of the 6 skills with most answers."""
        from knowstate.plots.bkt import plot_performance

        answers = self.skills["answers"]
        wanted = (
            answers.nlargest(6).index
            if skills is None
            else [skills]
            if np.isscalar(skills)
            else skills
        )
        performance = self.performance()
        return plot_performance(
            {
                skill: performance.loc[skill]
                for skill in answers.index[locate(wanted, answers.index, "skill", "the call")]
            }
        )

    def plot_calibration(self) -> "Figure":
        from knowstate.plots.bkt import plot_calibration

        return plot_calibration(self.calibration())

    def describe(self) -> Summary:
        facts = {
            "answers": self.answers,
            "log-likelihood": self.log_likelihood,
            "calibration error": self.calibration_error,
        }
        verdict = [self.auc_objection] * (self.auc is None) + explain_unseen(self.unseen)
        if self.log.answer_number is not None:
            verdict.append(
                "An answer with several skills is scored once here, but once per skill in a "
                "fit's likelihood."
            )
        verdict += reading_notes(self.log.notes, self.log.dropped)
        title = "Evaluation" if self.parameters is not None else "Cross-validation by student"
        return Summary(
            title, facts, verdict, {"Overall": self.overall, "Skills": self.skills.iloc[:, :6]}
        )

    def to_dict(self) -> dict[str, Any]:
        names = (
            "answers auc auc_se auc_objection rmse log_loss accuracy log_likelihood aic bic "
            "calibration_error unseen skills"
        )
        return {
            **{name: getattr(self, name) for name in names.split()},
            "calibration": self.calibration(),
        }


def explain_unseen(unseen: dict[str, int]) -> list[str]:
    return [
        f"{counted(rows, 'row')} with a new {kind} got "
        + ("the mean rates of all skills." if kind == "skill" else "the rates of their skill.")
        for kind, rows in unseen.items()
    ]


def evaluate(
    log: Log, p_correct: Array, unseen: dict[str, int], parameters: Array | None
) -> Evaluation:
    if (log.correct == NO_ANSWER).all():
        raise InputError("the log holds no answers to score")
    return Evaluation(log, p_correct, tuple(unseen.items()), parameters)
