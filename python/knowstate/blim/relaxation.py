"""The follow-up of Stefanutti and Robusto: raising a fit's caps until they do not bind."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.blim.fitted import Fit
from knowstate.blim.fitting import fit_as
from knowstate.errors import listing
from knowstate.flags import ON_BOUND
from knowstate.labels import Array
from knowstate.results import Result, Summary, immutable, table
from knowstate.rules import UPPER
from knowstate.search import (
    describe_options,
)


@immutable
class Relaxation(Result):
    """The fits along the way as binding caps are raised."""

    fits: tuple[Fit, ...]
    ceiling: float

    @property
    def fit(self) -> Fit:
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


def is_refuted(capped: Fit, cost: float) -> bool:
    """Whether caps cost more, in twice the log-likelihood, than chance could if they were true."""
    from scipy.special import chdtri

    binding = max(1, int(capped.binding.sum()))
    inflation = capped.responses.students / capped.responses.effective_students
    return bool(cost > inflation * chdtri(binding, 0.01))


def relax(fit: Fit, ceiling: float, step: float, threads: int | None) -> Relaxation:
    ceiling, step = limits.number("ceiling", ceiling), limits.number("step", step, 1e-3)
    options = fit.setup.options + describe_options(relax=f"ceiling={ceiling}, step={step}")

    def caps_of(fit: Fit) -> Array:
        return fit.setup.rules.table[..., UPPER]

    def raised(fit: Fit, which: Array, caps: Array | float) -> Fit:
        table = fit.setup.rules.table.copy()
        table[..., UPPER] = np.where(which, caps, caps_of(fit))
        setup = fit.setup._replace(rules=fit.setup.rules._replace(table=table), options=options)
        return fit_as(fit.responses, fit.structure, setup, threads, warm=fit)

    fits = [fit]
    while (binding := fit.binding & (caps_of(fit) < ceiling)).any():
        fits.append(
            fit := raised(fit, binding, np.minimum((caps_of(fit) + step).round(12), ceiling))
        )
    # A ceiling that the data refute would distort the other items' rates too.
    if fit.binding.any():
        free = raised(fit, ~fit.setup.rules.fixed, 1)
        if is_refuted(fit, 2 * (free.log_likelihood - fit.log_likelihood)):
            fits.append(free)
    return Relaxation(tuple(fits), ceiling)
