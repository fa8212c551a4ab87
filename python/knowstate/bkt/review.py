"""Which skills need work: curves that miss, and items that are unlike their skill."""

import numpy as np
import pandas as pd

from knowstate.base.errors import listing
from knowstate.base.labels import Array
from knowstate.data.logs.log import Log
from knowstate.output.report import Curve
from knowstate.tables.answers import NO_ANSWER

#: An item is odd only if its share of right answers is this far from the predicted one.
ODD_GAP = 0.1
#: A drawn curve ends here, or where under a tenth of its students are left.
LONGEST_CURVE = 50


def performance(log: Log, chances: Array) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            "skill": log.skill.values(),
            "practice": log.histories().places(),
            "observed": log.correct,
            "fitted": chances,
        }
    )
    groups = frame[log.correct != NO_ANSWER].groupby(["skill", "practice"])
    return groups.mean().assign(answers=groups.size())


def drawn(points: pd.DataFrame) -> pd.DataFrame:
    """The far end of a curve is a few students' noise."""
    points = points[points["answers"] >= points["answers"].groupby("skill").transform("max") / 10]
    return points.groupby("skill").head(LONGEST_CURVE)


def odd_items(log: Log, chances: Array) -> pd.DataFrame:
    from scipy.special import bdtr

    items = log.column("item", "item").values() if log.item_columns else np.nan
    frame = pd.DataFrame(
        {"skill": log.skill.values(), "item": items, "observed": log.correct, "predicted": chances}
    )
    groups = frame[log.correct != NO_ANSWER].groupby(["skill", "item"])
    found = groups.mean().assign(answers=groups.size())
    observed, predicted, answers = (found[name].to_numpy() for name in found)
    # A binomial at the mean chance has the wider tails, so this errs towards naming too few.
    right = np.rint(observed * answers)
    tail = np.minimum(
        bdtr(right, answers, predicted), bdtr(answers - right, answers, 1 - predicted)
    )
    is_odd = (2 * len(found) * tail <= 0.05) & (np.abs(observed - predicted) >= ODD_GAP)
    return found[is_odd].iloc[np.argsort(-np.abs(observed - predicted)[is_odd], kind="stable")]


def review(points: pd.DataFrame, odd: pd.DataFrame) -> pd.DataFrame:
    from scipy.special import chdtri

    observed, fitted, answers = (points[name] for name in points)
    noise = (fitted * (1 - fitted)).clip(lower=0.01)
    terms = {"squares": answers * (observed - fitted) ** 2, "noise": noise, "spread": noise**2}
    sums = pd.DataFrame(terms).assign(answers=answers).groupby("skill").sum()
    # What chance could give the unluckiest of all skills, by Satterthwaite's chi-square.
    scale = sums["spread"] / sums["noise"]
    chance = scale * chdtri(sums["noise"] / scale, 0.05 / len(sums))
    gap = np.sqrt((sums["squares"] - chance).clip(lower=0) / sums["answers"])
    counts = odd.groupby("skill").size().reindex(sums.index, fill_value=0)
    frame = pd.DataFrame({"answers": sums["answers"], "gap": gap, "odd_items": counts})
    return frame.iloc[np.lexsort((-sums["squares"] / chance, -counts, -gap))]


def curves(points: pd.DataFrame, ranking: pd.DataFrame, odd: pd.DataFrame) -> list[Curve]:
    points = drawn(points).reset_index()
    rows, values = (
        points.groupby("skill").indices,
        points[["practice", "observed", "fitted"]].to_numpy(float),
    )
    named = odd.reset_index().groupby("skill")["item"].agg(lambda items: listing(items, 3))
    return [
        Curve(
            skill,
            f"{answers:,} answers; gap {gap:.2f}"
            + (f"; odd items: {named[skill]}" if count else ""),
            values[rows[skill]].tolist(),
        )
        for skill, answers, gap, count in ranking.itertuples()
    ]
