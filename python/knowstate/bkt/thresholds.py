"""What a tutor would have done with each threshold of mastery."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base.labels import Array
from knowstate.bkt.prediction import Forecasts
from knowstate.data.logs.log import Log
from knowstate.tables.answers import NO_ANSWER

THRESHOLDS = (0.8, 0.9, 0.95, 0.98, 0.99)
#: Beck and Gong's (2013) limit: so much practice without mastery is wheel-spinning.
LONG = 10


class Practice:
    """A log's histories: one student's rows on one skill."""

    def __init__(self, log: Log, forecasts: Forecasts) -> None:
        self.log, self.places = log, log.histories().places().astype(int)
        self.of_row, pairs = pd.factorize(
            log.skill.codes.astype(np.int64) << 32 | log.student.codes
        )
        self.skills, self.lengths = pairs >> 32, np.bincount(self.of_row)
        self.forecasts = forecasts

    def declared_after(self, threshold: float) -> Array:
        """Per history, the practices before mastery first reached the threshold; inf if it never
        did.
        """
        _, before, after = self.forecasts
        practices = np.full(len(self.lengths), np.inf)
        reached = after >= threshold
        np.minimum.at(practices, self.of_row[reached], self.places[reached] + 1.0)
        practices[self.of_row[(before >= threshold) & (self.places == 0)]] = 0
        return practices

    def outcome(self, threshold: float, groups: Array) -> pd.DataFrame:
        """For groups of histories, which count from 0."""
        declared, correct = self.declared_after(threshold), self.log.correct
        beyond = self.places - declared[self.of_row]

        def share(wanted: Array, among: Any, of: Array) -> Array:
            with np.errstate(invalid="ignore"):
                return np.bincount(of, wanted & among) / np.bincount(
                    of, np.broadcast_to(among, len(of))
                )

        of_row, answered = groups[self.of_row], correct != NO_ANSWER
        return pd.DataFrame(
            {
                "declared_after": _medians(declared, self.lengths, groups),
                "next_right": share(correct == 1, answered & (beyond == 0), of_row),
                "later_right": share(correct == 1, answered & (beyond >= 0), of_row),
                "practice_saved": share(beyond >= 0, True, of_row),
                "over_practised": share(declared < self.lengths, True, groups),
                "under_practised": share(np.isinf(declared), True, groups),
                "stuck": share((declared > LONG) & (self.lengths >= LONG), True, groups),
            }
        )

    def by_threshold(self, thresholds: Iterable[float]) -> pd.DataFrame:
        everyone = np.zeros_like(self.skills)
        return pd.concat(
            {each: self.outcome(each, everyone) for each in thresholds}, names=["threshold"]
        ).droplevel(1)

    def by_skill(self, threshold: float) -> pd.DataFrame:
        return self.outcome(threshold, self.skills).set_axis(self.log.skill.labels.rename("skill"))


def _medians(declared: Array, lengths: Array, groups: Array) -> Array:
    """By Kaplan and Meier, as some students leave before mastery; NaN if half are never seen to
    reach it.
    """
    ends = pd.DataFrame(
        {"group": groups, "end": np.minimum(declared, lengths), "reached": np.isfinite(declared)}
    )
    counts = ends.groupby(["group", "end"])["reached"].agg(["sum", "size"])
    present = counts["size"][::-1].groupby("group").cumsum()[::-1]
    waiting = (1 - counts["sum"] / present).groupby("group").cumprod()
    halved = waiting[waiting <= 0.5 + 1e-9].reset_index().groupby("group")["end"].first()
    return halved.reindex(range(groups.max() + 1)).to_numpy()
