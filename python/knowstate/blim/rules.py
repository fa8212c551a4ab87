"""Whether a simpler rule than G-DINA would do for an item."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knowstate.base.bitsets import BitSets
from knowstate.base.labels import index_of
from knowstate.blim.candidate import Layout
from knowstate.blim.estimate import Estimate

SIMPLER = ("dina", "dino")


def test_rules(fit: Estimate) -> pd.DataFrame:
    """Refits with one item under each simpler rule, on the same states."""
    from scipy.special import chdtrc

    _, table = fit.structure._skill_table()
    if len(fit.structure.graded) < (table.used.sum(axis=1) > 1).sum():
        fit = Estimate.of(
            fit.responses, fit.structure.with_rule("gdina"), replace(fit.setup, method="ml")
        )
    skills = fit.structure._skills().certain.unpack()
    fit = fit._without_priors()
    whole = fit.candidate._replace(search=replace(fit.setup.search, starts=1, tolerance=1e-3))
    owners, rows = np.array([item for item, _ in whole.layout.partials()]), []
    for item, held in whole.layout.graded:
        own, members = (
            fit.rates.size + np.flatnonzero(owners == item),
            whole.layout.states.unpack().copy(),
        )
        others = [each for each in whole.layout.graded if each[0] != item]
        solves = (~skills @ table.ways[table.owners == item].T == 0).any(axis=1)
        row = {"df": len(own)}
        for rule, is_enough in zip(SIMPLER, (solves, held > 0), strict=True):
            members[:, item] = is_enough
            simpler = whole._replace(
                layout=Layout(BitSets.pack(members), others), warm=np.delete(fit.warm, own)
            )
            loss = 2 * (fit.log_likelihood - fit.responses.prepared.fit(simpler)["log_likelihood"])
            row[f"p_{rule}"] = chdtrc(len(own), max(loss, 0) / fit.responses.design_effect)
        rows.append(row)
    frame = pd.DataFrame(
        rows,
        index_of((fit.structure.items[item] for item, _ in whole.layout.graded), "item"),
        ["df", *(f"p_{rule}" for rule in SIMPLER)],
    )
    p_values = frame[[f"p_{rule}" for rule in SIMPLER]].to_numpy()
    return frame.assign(
        rule=np.where(
            p_values.max(axis=1) > 0.05, np.take(SIMPLER, p_values.argmax(axis=1)), "gdina"
        )
    )
