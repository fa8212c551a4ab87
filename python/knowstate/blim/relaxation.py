"""The follow-up of Stefanutti and Robusto: raising a fit's caps until they do not bind."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.blim.fitted import Fit
from knowstate.blim.fitting import fit_as
from knowstate.errors import listing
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
        """The last fit, in which no cap below the ceiling binds."""
        return self.fits[-1]

    @property
    def noisy_items(self) -> list[Any]:
        """The items that still have a rate on its cap."""
        stuck = self.fit.binding.any(axis=0)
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
                f"Too noisy, with a rate still on a cap of {self.ceiling:g} or more: "
                f"{listing(self.noisy_items)}."
            )
        return Summary(
            "Caps raised until they do not bind",
            {},
            [verdict],
            {"Steps": self.steps, "Items": self.fit.items},
        )


def relax(fit: Fit, ceiling: float, step: float, threads: int | None) -> Relaxation:
    ceiling, step = limits.number("ceiling", ceiling), limits.number("step", step, 1e-3)
    fits = [fit]
    while True:
        rules = fits[-1].setup.rules
        binding = fits[-1].binding & (rules.table[..., UPPER] < ceiling)
        if not binding.any():
            return Relaxation(tuple(fits), ceiling)
        raised = rules.table.copy()
        raised[binding, UPPER] = np.minimum((raised[binding, UPPER] + step).round(12), ceiling)
        options = fit.setup.options + describe_options(relax=f"ceiling={ceiling}, step={step}")
        setup = fit.setup._replace(rules=rules._replace(table=raised), options=options)
        fits.append(fit_as(fit.responses, fit.structure, setup, threads, warm=fits[-1]))
