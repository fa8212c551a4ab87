"""Information criteria."""

from typing import Any, NamedTuple

import numpy as np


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
