"""A diagnosis in a teacher's words."""

import numpy as np
import pandas as pd

from knowstate.base.labels import Array
from knowstate.output.classroom import ClassReport, Status

#: The chance from which a diagnosis is stated, and the share of a class that is "most".
SURE, MOST = 0.8, 0.7
MEANINGS = {
    Status.MASTERED: "has probably learned it",
    Status.NOT_YET: "has probably not learned it yet, like many in the class",
    Status.STUCK: "has probably not learned it, although most of the class has",
    Status.UNSURE: "the answers cannot tell",
}


def class_report(
    least: pd.DataFrame, most: Array, counts: Array, needs: Array, noun: str
) -> ClassReport:
    """Mastery lies between `least` and `most`. Each row of `needs` has what comes before it."""
    has, lacks = least.to_numpy() >= SURE, most <= 1 - SURE
    common = np.average(least, 0, counts)
    status = np.select(
        [has, lacks & (common >= MOST), lacks],
        [Status.MASTERED, Status.STUCK, Status.NOT_YET],
        Status.UNSURE,
    )
    # Next is the commonest that is lacking, or else in doubt, with nothing lacking before it.
    is_ready = ~has & (lacks.astype(np.float32) @ (needs & ~needs.T).T == 0)
    promise = np.where(is_ready, lacks + common, -1)
    next_steps = np.where(is_ready.any(axis=1), promise.argmax(axis=1), -1)
    return ClassReport(
        least.index, least.columns, noun, status.astype(np.int8), next_steps, MEANINGS
    )
