"""What the bootstraps of both models share: intervals from draws of the posterior."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate.base.labels import Array
from knowstate.output.report import Appendix
from knowstate.output.results import Reportable, immutable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: An interval is rough if its draws are worth fewer independent ones than this.
FEW_DRAWS = 30


class Draws(NamedTuple):
    """Of one rate, with a row per item, skill or class."""

    values: Array
    #: How many independent draws each row is worth.
    independent: Array
    has_interval: Array

    @property
    def is_rough(self) -> Array:
        return self.has_interval & (self.independent < FEW_DRAWS)


@immutable
class Intervals(Reportable):
    fit: Reportable
    seed: int
    level: float
    replicates: int

    def _with_intervals(self, estimates: pd.DataFrame, draws: Mapping[str, Draws]) -> pd.DataFrame:
        """Each rate with its SD and central interval, stretched to hold the estimate.

        No draw lies on a bound, although the estimate and the truth may.
        """
        columns, tails = {}, [(1 - self.level) / 2, (1 + self.level) / 2]
        for rate, (values, _, has_interval) in draws.items():
            columns[rate] = estimate = estimates[rate].to_numpy()
            low, high = np.quantile(values, tails, axis=1, method="weibull")
            found = {
                "se": values.std(axis=1, ddof=1),
                "low": np.minimum(low, estimate),
                "high": np.maximum(high, estimate),
            }
            columns |= {
                f"{rate}_{name}": np.where(has_interval, found[name], np.nan) for name in found
            }
        return pd.DataFrame({**columns, "flags": estimates["flags"]}, estimates.index)

    def _findings(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        own = self._fields("replicates seed level not_converged") | self._findings()
        return self.fit.to_dict() | {"verdict": self.describe().verdict, "bootstrap": own}

    def _figures(self) -> dict[str, "Figure"]:
        return self.fit._figures()

    def _appendix(self) -> Appendix:
        return self.fit._appendix()

    def _settings(self) -> Mapping[str, str]:
        return {
            **self.fit._settings(),
            "bootstrap": f"{self.replicates} replicates, seed {self.seed}",
        }
