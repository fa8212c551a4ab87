"""Fit by the margins of one and two items, without a bootstrap."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.labels import Array, index_of
from knowstate.blim.candidate import Candidate
from knowstate.data.responses.responses import Responses

#: The most multiplications that M2 may take: when it is asked for, and for a summary.
MOST_WORK, QUICK_WORK = 1e11, 2e9
#: Chi-square holds for M2 with so many students per parameter, and expected in each cell of each
#: pair.
STUDENTS_PER_PARAMETER, LEAST_EXPECTED = 4, 5


class M2(NamedTuple):
    statistic: float = np.nan
    degrees_of_freedom: int = 0
    #: The mean number of students behind a margin, allowing for their weights.
    students: float = np.nan
    #: Why chi-square may not judge it; empty if it may.
    objection: str = ""

    def rmsea(self, noncentrality: float) -> float:
        if not self.degrees_of_freedom:
            return np.nan
        return float(np.sqrt(max(noncentrality, 0) / (self.students * self.degrees_of_freedom)))


def work_of(responses: Responses, states: int, parameters: int) -> float:
    items = len(responses.items)
    margins = items * (items + 1) / 2
    return margins**2 * (margins / 4 + states + len(responses.booklets.items) + 4 * parameters)


def m2_of(
    responses: Responses, candidate: Candidate, margins: "_core.Margins", parameters: int
) -> M2:
    weights = responses.weights
    squares = (
        responses.prepared
        if weights is None
        else responses.counted_as(responses.weighted_counts * weights)
    )
    statistic, freedom = responses.prepared.m2(candidate, squares)
    is_seen = margins["students"] > 0
    students = margins["students"][is_seen] / responses.design_effect
    objection = ""
    if not freedom:
        objection = "the parameters can match every margin"
    elif candidate.rules.prior_strength.any():
        objection = "the fit has priors"
    elif students.mean() < STUDENTS_PER_PARAMETER * parameters:
        objection = f"there are under {STUDENTS_PER_PARAMETER} students per parameter"
    elif _least_expected(margins) < LEAST_EXPECTED * responses.design_effect:
        objection = (
            f"under {LEAST_EXPECTED} students are expected to answer some pair of items in some way"
        )
    return M2(statistic, freedom, float(students.mean()), objection)


def _least_expected(margins: "_core.Margins") -> float:
    shares = margins["expected"] / np.maximum(margins["students"], 1e-300)
    first, second = pairs = np.nonzero(np.triu(margins["students"], 1))
    both, one, other = shares[pairs], shares[first, first], shares[second, second]
    cells = np.array([both, one - both, other - both, 1 - one - other + both])
    return float((cells * margins["students"][pairs]).min(initial=np.inf))


def _symmetric(upper: Array) -> Array:
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)


def correlation_gaps(margins: "_core.Margins") -> pd.DataFrame:
    """Items x items, by position; NaN where there is none."""
    is_pair = np.triu(margins["students"], 1) > 0
    return pd.DataFrame(_symmetric(np.where(is_pair, margins["correlations"], np.nan)))


def item_fit(margins: "_core.Margins", responses: Responses) -> pd.DataFrame:
    from scipy.special import ndtr

    items, gaps = index_of(responses.items, "item"), correlation_gaps(margins)
    residuals = np.where(gaps.notna(), _symmetric(margins["residuals"]), 0) / np.sqrt(
        responses.design_effect
    )
    partner, students = np.abs(residuals).argmax(axis=1), pd.Series(margins["students"].diagonal())
    worst = residuals[np.arange(len(items)), partner]
    columns = {
        "observed": margins["observed"].diagonal() / students,
        "expected": margins["expected"].diagonal() / students,
        "srmsr": np.sqrt((gaps**2).mean()),
        "worst_with": items[partner],
        "residual": worst,
        "p_value": np.minimum(ndtr(-np.abs(worst)) * max(gaps.count().sum(), 2), 1),
    }
    frame, has_pairs = pd.DataFrame(columns), gaps.count() > 0
    return frame.assign(
        **{name: frame[name].where(has_pairs) for name in frame.columns[3:]}
    ).set_axis(items)
