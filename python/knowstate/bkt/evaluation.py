"""How well predictions match answers. Errors treat the student, not the answer, as the unit."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError, counted
from knowstate.base.labels import Array, listed, locate, positions, texts
from knowstate.bkt import review, students
from knowstate.bkt.prediction import Forecasts
from knowstate.bkt.scores import METRICS, Difference, Predictions
from knowstate.bkt.thresholds import LONG, THRESHOLDS, Practice
from knowstate.data.logs.log import Log
from knowstate.estimation.criteria import Criteria
from knowstate.output.plots import bkt as plots
from knowstate.output.report import Appendix
from knowstate.output.results import Reportable, immutable, lazy, table
from knowstate.output.summary import Summary, reading_notes
from knowstate.tables.answers import NO_ANSWER

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


@immutable
class Evaluation(Reportable):
    """Predictions beside answers. An answer with several skills is scored once, by their mean."""

    log: Log
    forecasts: Forecasts
    fallbacks: tuple[tuple[str, int], ...]
    #: Per skill of the log: the model's number of parameters; None after cross-validation.
    parameters: Array | None
    #: Per row, the fit that predicted it. The AUC only ranks predictions of the same fit.
    folds: Array

    @property
    def p_correct(self) -> Array:
        return self.forecasts.chances[:, 1]

    @property
    def unseen(self) -> dict[str, int]:
        """The rows that fell back for a new skill, item, resource or group."""
        return dict(self.fallbacks)

    def _select(self, chances: Array, rows: Array) -> Predictions:
        log = self.log
        return Predictions(
            chances[rows],
            log.correct[rows] == 1,
            log.student.codes[rows].view(np.uint32),
            self.folds[rows],
        )

    @lazy
    def _answers(self) -> Predictions:
        log, chances = self.log, self.forecasts.chances
        if log.answer_number is not None:
            chances = pd.DataFrame(chances).groupby(log.answer_number).transform("mean").to_numpy()
        return self._select(chances, self._scored)

    @lazy
    def _scored(self) -> Array:
        return self.log.first_of_answer() & (self.log.correct != NO_ANSWER)

    @lazy
    def _scores(self) -> "_core.Scores":
        return _core.score(self._answers, None)

    @property
    def answers(self) -> int:
        return len(self._answers.right)

    @property
    def auc(self) -> float | None:
        """None if the answers are all alike; `auc_objection` then says so."""
        return _or_none(self._scores["values"][0, 0])

    @property
    def auc_objection(self) -> str:
        if self.auc is not None:
            return ""
        if self._answers.right.any() != self._answers.right.all():
            return "AUC is undefined: no fold has both right answers and wrong ones."
        return (
            "AUC is undefined: it compares right answers with wrong ones, and all are "
            f"{'right' if self._answers.right[0] else 'wrong'}."
        )

    @property
    def auc_se(self) -> float | None:
        return _or_none(self._scores["errors"][0, 0])

    @property
    def rmse(self) -> float:
        return float(self._scores["values"][0, 1])

    @property
    def log_loss(self) -> float:
        return float(self._scores["values"][0, 2])

    @property
    def accuracy(self) -> float:
        return float(self._scores["values"][0, 3])

    @property
    def log_likelihood(self) -> float:
        return -self.log_loss * self.answers

    def _criteria(self, parameters: Array) -> Criteria:
        return Criteria(self.log_likelihood, parameters.sum(), self.answers)

    @property
    def aic(self) -> float | None:
        """Meant for the log that the model was fitted to, as is `bic`."""
        return None if self.parameters is None else float(self._criteria(self.parameters).aic)

    @property
    def bic(self) -> float | None:
        return None if self.parameters is None else float(self._criteria(self.parameters).bic)

    @table
    def overall(self) -> pd.DataFrame:
        """Each metric with its standard error."""
        columns = {"value": self._scores["values"][0], "se": self._scores["errors"][0]}
        return pd.DataFrame(columns, pd.Index(METRICS, name="metric"))

    @table
    def skills(self) -> pd.DataFrame:
        """The metrics per skill, each from that skill's own predictions; NaN where undefined."""
        log, rows = self.log, self.log.correct != NO_ANSWER
        groups, labels = log.skill.take(rows).compact()
        scores = _core.score(self._select(self.forecasts.chances, rows), groups.view(np.uint32))
        frame = pd.DataFrame(scores["values"], labels.rename("skill"), METRICS)
        frame.insert(0, "answers", np.bincount(groups))
        frame.insert(2, "auc_se", scores["errors"][:, 0])
        frame["log_likelihood"] = -frame["log_loss"] * frame["answers"]
        if self.parameters is not None:
            parameters = self.parameters[positions(labels, log.skill.labels)]
            criteria = Criteria(frame["log_likelihood"], parameters, frame["answers"])
            frame["aic"], frame["bic"] = criteria.aic, criteria.bic
        return frame

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """Per equally wide range of predictions: their mean, and the share of right answers."""
        chance, right = self._answers.chances[:, 1], self._answers.right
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

    def calibration_by_student(self, *, first_attempts: bool = False) -> pd.DataFrame:
        """Predicted and observed shares of right answers, from the weakest fifth to the strongest.

        An answer's fifth goes by its student's earlier answers, if there are five or more. Going by
        all of them would make even the true model seem too cautious.
        """
        return students.calibration(self._answers, self.log, self._scored, first_attempts)

    @lazy
    def student_spread(self) -> float:
        """The SD of what students add to their predicted chances; 0 if chance could explain it."""
        return students.spread(self._answers)

    def _keys(self) -> pd.MultiIndex:
        """Each answer's student and its row in the source."""
        log = self.log
        is_labelled = log.table.index is not None and log.table.index.is_unique
        rows = log.index.to_flat_index() if is_labelled else log.source_rows
        names = log.student.rename(texts(log.student.labels)).take(self._scored).values()
        return pd.MultiIndex.from_arrays([names, rows[self._scored]])

    def _shared(self, other: "Evaluation") -> tuple[Predictions, Predictions]:
        ours, theirs = self._answers, other._answers
        if all(map(np.array_equal, ours[1:3], theirs[1:3])):
            return ours, theirs
        places = other._keys().get_indexer(self._keys())
        ours = Predictions._make(values[places >= 0] for values in ours)
        theirs = Predictions._make(values[places[places >= 0]] for values in theirs)
        if not len(ours.right) or (ours.right != theirs.right).any():
            raise InputError(
                "a paired difference needs evaluations that share answers: rows of the same "
                "file, or with the same labels in a DataFrame"
            )
        return ours, theirs._replace(student=ours.student)

    def versus(self, other: "Evaluation") -> Difference:
        """This evaluation minus another, on the answers that both have, with paired errors."""
        if not isinstance(other, Evaluation):
            raise InputError(f"versus takes another Evaluation, not {type(other).__name__}")
        return Difference.of(*self._shared(other))

    def performance(self) -> pd.DataFrame:
        """Per skill and earlier practices: the observed and fitted share of right answers."""
        return review.performance(self.log, self.p_correct)

    @table
    def odd_items(self) -> pd.DataFrame:
        """The items that are clearly easier or harder than predicted, with a 5% chance of any
        mistake.
        """
        return review.odd_items(self.log, self.p_correct)

    @table
    def skills_to_review(self) -> pd.DataFrame:
        """Worst first: the `gap` between observed and fitted curve that chance cannot explain."""
        return review.review(self.performance(), self.odd_items)

    def thresholds(self, thresholds: Iterable[float] = THRESHOLDS) -> pd.DataFrame:
        """Per threshold, what would have come of ending practice once mastery reached it.

        `declared_after` is the median student's practices until then. `next_right` and
        `later_right` are the shares of right answers after it, and `practice_saved` is the share of
        all rows that came after it. The rest are shares of the pairs of student and skill: those
        that went on after mastery, that stopped short of it, and that were `stuck` without it after
        10 practices.
        """
        wanted = sorted({limits.number("a threshold", each) for each in listed(thresholds)})
        limits.whole("the number of thresholds", len(wanted), 1, 1000)
        return Practice(self.log, self.forecasts).by_threshold(wanted)

    def mastery_by_skill(self, threshold: float = 0.95) -> pd.DataFrame:
        """The columns of `thresholds`, for one threshold and each skill."""
        return Practice(self.log, self.forecasts).by_skill(limits.number("threshold", threshold))

    def plot_performance(self, skills: object = None) -> "Figure":
        """Observed against fitted performance; by default of the 6 skills with most answers."""
        answers = self.skills["answers"]
        wanted = answers.nlargest(6).index if skills is None else listed(skills)
        performance = review.drawn(self.performance())
        return plots.plot_performance(
            {
                skill: performance.loc[skill]
                for skill in answers.index[locate(wanted, answers.index, "skill", "the call")]
            }
        )

    def plot_calibration(self) -> "Figure":
        return plots.plot_calibration(self.calibration())

    def describe(self) -> Summary:
        facts = {
            "answers": self.answers,
            "log-likelihood": self.log_likelihood,
            "calibration error": self.calibration_error,
        }
        verdict = [self.auc_objection] if self.auc is None else []
        verdict += explain_unseen(self.unseen)
        if self.log.answer_number is not None:
            verdict.append(
                "An answer with several skills is scored once here, but once per skill in a "
                "fit's likelihood."
            )
        verdict += reading_notes(self.log.notes, self.log.dropped)
        title = "Evaluation" if self.parameters is not None else "Cross-validation by student"
        tables = {
            "Overall": self.overall,
            "Skills": self.skills.iloc[:, :6],
            "Thresholds of mastery": self.thresholds(),
        }
        usual = tables["Thresholds of mastery"].loc[0.95]
        if usual["next_right"] >= 0:
            verdict.insert(
                0,
                "Ending practice at a mastery of .95 would have saved "
                f"{usual['practice_saved']:.0%} of it, and {usual['next_right']:.0%} "
                f"of the next answers were right. In {usual['stuck']:.0%} of cases a student had "
                f"not got there after {LONG} practices.",
            )
        if len(fifths := self._fifths()):
            tables["Calibration, by the student's record so far"] = fifths
        return Summary(title, facts, verdict, tables)

    def _fifths(self) -> pd.DataFrame:
        try:
            return self.calibration_by_student()
        except InputError:  # The log does not order a student's skills.
            return pd.DataFrame()

    def to_dict(self) -> dict[str, Any]:
        names = (
            "answers auc auc_se auc_objection rmse log_loss accuracy log_likelihood aic bic "
            "calibration_error unseen skills"
        )
        return self._fields(names) | {
            "calibration": self.calibration(),
            "calibration_by_student": self._fifths(),
            "thresholds": self.thresholds(),
        }

    def _figures(self) -> dict[str, "Figure"]:
        return {"Calibration": self.plot_calibration()}

    def _settings(self) -> Mapping[str, str]:
        return {}

    def _appendix(self) -> Appendix:
        odd = self.odd_items
        tables = {"Items that are unlike their skill": odd} if len(odd) else {}
        tables["Mastery at .95, by skill"] = self.mastery_by_skill()
        return Appendix(review.curves(self.performance(), self.skills_to_review, odd), tables)


def evaluate(
    log: Log,
    forecasts: Forecasts,
    unseen: dict[str, int],
    parameters: Array | None,
    folds: Array | None = None,
) -> Evaluation:
    if (log.correct == NO_ANSWER).all():
        raise InputError("the log holds no answers to score")
    folds = np.zeros(len(log), np.uint32) if folds is None else folds.astype(np.uint32)
    return Evaluation(log, forecasts, tuple(unseen.items()), parameters, folds)


def explain_unseen(unseen: dict[str, int]) -> list[str]:
    special = {
        "skill": "with a new skill got the mean rates of all skills",
        "time": "without a time got the usual gaps",
    }
    return [
        f"{counted(rows, 'row')} "
        f"{special.get(kind, f'with a new {kind} got the rates of their skill')}."
        for kind, rows in unseen.items()
    ]
