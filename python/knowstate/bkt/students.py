"""Whether predictions hold for weak and strong students alike."""

import numpy as np
import pandas as pd

from knowstate.base.labels import Array
from knowstate.bkt.scores import Predictions
from knowstate.data.logs.log import Log
from knowstate.data.logs.timeline import order_across_skills

#: A student's record says little before so many answers.
FEWEST_EARLIER = 5
FIFTHS = ("weakest", "weak", "middle", "strong", "strongest")


def calibration(
    answers: Predictions, log: Log, scored: Array, first_attempts: bool
) -> pd.DataFrame:
    """By fifth of the student's record so far. `scored` marks the log's rows that are `answers`."""
    frame = pd.DataFrame(
        {"predicted": answers.chances[:, 1], "observed": answers.right, "student": answers.student}
    )
    if (order := order_across_skills(log)) is not None:
        frame = frame.take(order[scored].argsort(kind="stable"))
    by_student = frame.groupby("student")["observed"]
    earlier, right = by_student.cumcount(), by_student.cumsum() - frame["observed"]
    record = ((right + 1) / (earlier + 2))[earlier >= FEWEST_EARLIER]
    if first_attempts:
        record = record[log.histories().places()[scored][record.index] == 0]
    fifths = ((record.rank() - 0.5) * len(FIFTHS) // max(len(record), 1)).astype(int)
    groups = frame.loc[record.index, ["predicted", "observed"]].groupby(fifths)
    means = groups.mean().assign(answers=groups.size())
    return means.rename(FIFTHS.__getitem__).rename_axis("students")


def spread(answers: Predictions) -> float:
    """By the method of moments; 0 within three standard errors."""
    chances, right, student, _ = answers
    surplus, variance, count = (
        np.bincount(student, each) for each in (right - chances[:, 1], chances.prod(axis=1), None)
    )
    excess = surplus**2 - variance
    if excess.sum() <= 3 * np.sqrt(excess @ excess) or count.max() < 2:
        return 0.0
    return float(np.sqrt(excess.sum() / (count @ (count - 1.0))))
