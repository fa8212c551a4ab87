"""The follow-up of Stefanutti and Robusto: raising a fit's caps until they do not bind."""

from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from knowstate.base.errors import listing
from knowstate.base.labels import Array
from knowstate.blim.estimate import Estimate
from knowstate.estimation.flags import ON_BOUND
from knowstate.options.blim import RelaxOptions
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

Fitted = TypeVar("Fitted", bound=Estimate)


@immutable
class Relaxation(Result, Generic[Fitted]):
    """The fits along the way as binding caps are raised."""

    fits: tuple[Fitted, ...]
    ceiling: float

    @property
    def fit(self) -> Fitted:
        """The last fit. No cap below the ceiling binds in it, nor any that the data refute."""
        return self.fits[-1]

    @property
    def noisy_items(self) -> list[Any]:
        """The items with a rate that reaches the ceiling."""
        stuck = ((self.fit.rates >= self.ceiling - ON_BOUND) & ~self.fit.setup.rules.fixed).any(
            axis=0
        )
        return self.fit.items.index[stuck].tolist()

    @table
    def steps(self) -> pd.DataFrame:
        rows = [(each.log_likelihood, each.binding.sum()) for each in self.fits]
        return pd.DataFrame(rows, columns=["log_likelihood", "rates_on_cap"]).rename_axis("step")

    def to_dict(self) -> dict[str, Any]:
        return {"noisy_items": self.noisy_items, "steps": self.steps, "items": self.fit.items}

    def describe(self) -> Summary:
        verdict = "No free rate presses against its cap now."
        if self.noisy_items:
            verdict = (
                f"Too noisy, with a rate of {self.ceiling:g} or more: {listing(self.noisy_items)}."
            )
        return Summary(
            "Caps raised until they do not bind",
            {},
            [verdict],
            {"Steps": self.steps, "Items": self.fit.items},
        )


def is_refuted(capped: Estimate, cost: float) -> bool:
    """Whether caps cost more, in twice the log-likelihood, than chance could if they were true."""
    from scipy.special import chdtri

    binding = max(1, int(capped.binding.sum()))
    return bool(cost > capped.responses.design_effect * chdtri(binding, 0.01))


def relax(fit: Fitted, options: RelaxOptions) -> Relaxation[Fitted]:
    ceiling, step = options.ceiling, options.step
    setup = replace(
        fit.setup, settings=(*fit.setup.settings, ("relax", f"ceiling={ceiling}, step={step}"))
    )

    def raised(fit: Fitted, which: Array, caps: Array | float) -> Fitted:
        return fit.refitted(setup.with_rules(upper=np.where(which, caps, fit.setup.rules.upper)))

    fits = [fit]
    while (binding := fit.binding & (fit.setup.rules.upper < ceiling)).any():
        fit = raised(fit, binding, np.minimum((fit.setup.rules.upper + step).round(12), ceiling))
        fits.append(fit)
    # A ceiling that the data refute would distort the other items' rates too.
    if fit.binding.any():
        free = raised(fit, ~fit.setup.rules.fixed, 1)
        if is_refuted(fit, 2 * (free.log_likelihood - fit.log_likelihood)):
            fits.append(free)
    return Relaxation(tuple(fits), ceiling)
