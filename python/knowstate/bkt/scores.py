"""Predictions as they are scored, and the paired difference between two sets of them."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.labels import Array
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

METRICS = ("auc", "rmse", "log_loss", "accuracy")


class Predictions(NamedTuple):
    """An entry per answer."""

    chances: Array
    right: Array
    student: Array
    fold: Array


@immutable
class Difference(Result):
    """One evaluation minus another, on the answers that both have."""

    answers: int

    #: Metrics x (the first's, the second's, the standard error of their difference).
    values: Array

    @classmethod
    def of(cls, first: Predictions, second: Predictions) -> Self:
        ours, theirs = _core.score(first, None), _core.score(second, None)
        gaps = ours["influence"] - theirs["influence"]
        errors = np.sqrt((gaps**2).sum(axis=0) * len(gaps) / (len(gaps) - 1 or np.nan))
        return cls(
            len(first.right), np.column_stack([ours["values"][0], theirs["values"][0], errors])
        )

    @table
    def table(self) -> pd.DataFrame:
        first, second, error = self.values.T
        columns = {"first": first, "second": second, "difference": first - second, "se": error}
        return pd.DataFrame(columns, pd.Index(METRICS, name="metric"))

    def to_dict(self) -> dict[str, Any]:
        return self._fields("answers table")

    def describe(self) -> Summary:
        verdict = [
            "A difference of under two standard errors could be chance. It is fair only if "
            "neither model was fitted to these students."
        ]
        return Summary(
            "Paired difference",
            {"shared answers": self.answers},
            verdict,
            {"First minus second": self.table},
        )
