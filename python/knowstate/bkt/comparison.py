"""Which of a log's skill models predicts best."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, listing
from knowstate.bkt.evaluation import Evaluation
from knowstate.bkt.validation import cross_validate
from knowstate.data.logs.reading import read_skill_models
from knowstate.options.bkt import CompareOptions, ValidationOptions
from knowstate.options.declare import takes
from knowstate.options.reading import LogOptions, Source
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary


@immutable
class Comparison(Result):
    """Skill models, cross-validated on the answers that they share."""

    evaluations: Mapping[Any, Evaluation]
    #: Per model, the answers that it has a skill for.
    coverage: Mapping[Any, int]

    @property
    def best(self) -> Any:
        """The model with the least log loss on held-out students."""
        return min(self.evaluations, key=lambda name: self.evaluations[name].log_loss)

    @table
    def table(self) -> pd.DataFrame:
        """Best first: the metrics, how far each is `behind` in log loss, and whether that is
        `clear`.
        """
        from scipy.special import stdtrit

        best, rows = self.evaluations[self.best], {}
        # Any of the models could have led by chance.
        rivals = len(self.evaluations) * (len(self.evaluations) - 1)
        margin = -stdtrit(len(best.log.student.labels) - 1, 0.05 / rivals)
        for name, each in self.evaluations.items():
            gaps = each.versus(best).table
            behind, error = gaps.loc["log_loss", ["difference", "se"]]
            rows[name] = {
                "skills": len(each.log.skill.labels),
                "covers": self.coverage[name],
                **each._fields("auc rmse log_loss"),
                "behind": behind,
                "se": error,
                "clear": bool(behind > margin * error + 1e-9),
            }
        frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
        return frame.sort_values("behind", kind="stable")

    def describe(self) -> Summary:
        ranking, best = self.table, self.evaluations[self.best]
        close = ranking.index[1:][~ranking["clear"].iloc[1:]]
        verdict = [
            f"{listing([self.best])} predicts best, but chance could explain its lead over "
            f"{listing(close)}."
            if len(close)
            else f"{listing([self.best])} predicts best, by more than chance could explain."
        ]
        if best.answers < ranking["covers"].max() / 2:
            verdict.append(
                "The models share under half of the answers; "
                f"{listing([ranking['covers'].idxmin()])} covers fewest. "
                "Compare the others without it."
            )
        facts = {"students": len(best.log.student.labels), "shared answers": best.answers}
        return Summary(
            "Skill models, cross-validated by student", facts, verdict, {"Models": ranking}
        )

    def to_dict(self) -> dict[str, Any]:
        return self._fields("best table") | {"verdict": self.describe().verdict}


@takes(CompareOptions)
def compare(log: Source, options: CompareOptions) -> Comparison:
    """Cross-validate each skill model of an export, or each column of skills in `models`.

    All are fitted and scored on the answers that all have a skill for, in the same folds.
    """
    logs = read_skill_models(log, options.models, LogOptions.of(options))
    if len(logs) < 2:
        raise InputError(
            f"a comparison needs two skill models, not {len(logs)}; "
            "name the columns of skills with ",
            Option("models"),
        )
    shared = reduce(np.intersect1d, (each.source_rows for each in logs.values()))
    if not len(shared):
        raise InputError(
            f"no answer has a skill in all of {listing(logs)}; choose fewer with ", Option("models")
        )
    fitting = vars(ValidationOptions.of(options))
    return Comparison(
        {
            name: cross_validate(
                each.take(np.flatnonzero(np.isin(each.source_rows, shared))), **fitting
            )
            for name, each in logs.items()
        },
        {name: each.counts()["answers"] for name, each in logs.items()},
    )
