"""Information criteria, and what every fit says of its maximum."""

from typing import Any, NamedTuple

import numpy as np

from knowstate.output.results import Reportable


class Criteria(NamedTuple):
    """Each field may be an array too."""

    log_likelihood: Any
    parameters: Any
    observations: Any

    @property
    def aic(self) -> Any:
        return 2 * self.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        return np.log(self.observations) * self.parameters - 2 * self.log_likelihood


class Maximised(Reportable):
    stop_reason: str

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    def _criteria(self) -> Criteria:
        raise NotImplementedError

    @property
    def aic(self) -> float:
        return float(self._criteria().aic)

    @property
    def bic(self) -> float:
        return float(self._criteria().bic)
