"""The parametric bootstrap of a tracing fit."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import limits, parallel
from knowstate.bkt.fitted import Fit
from knowstate.bkt.problem import Layout, Problem, Rows, Task
from knowstate.bkt.rates import PARTS, RATES, ClassTables, practice_to_mastery
from knowstate.errors import InputError, counted
from knowstate.labels import Array, texts
from knowstate.log import Log
from knowstate.results import Reportable, Summary, immutable, table
from knowstate.rules import YES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@immutable
class Bootstrap(Reportable, ClassTables):
    """Refits of simulated logs, as `Fit.bootstrap` returns them."""

    fit: Fit
    seed: int
    level: float
    #: Replicates x parameters, and per rate, each cell's parameter.
    draws: Array
    slots: tuple[Array, ...]
    has_prior: Array
    #: The fits of a skill in a replicate that ran out of iterations. They still count.
    not_converged: int

    def _with_intervals(self, estimates: pd.DataFrame, rates: list[int]) -> pd.DataFrame:
        columns = {}
        for rate in (rate for rate in rates if len(self.slots[rate])):
            slots, name = self.slots[rate], RATES[rate]
            columns[name] = estimates[name]
            # With neither data nor a prior, every replicate would just repeat the start.
            is_open = (
                estimates["flags"].str.contains(f"{name}: no evidence") & ~self.has_prior[slots]
            )
            for suffix, values in parallel.intervals(self.draws[:, slots], self.level).items():
                columns[f"{name}_{suffix}"] = np.where(is_open, np.nan, values)
        return pd.DataFrame({**columns, "flags": estimates["flags"]}, estimates.index)

    @table
    def skills(self) -> pd.DataFrame:
        """Each rate that does not vary by class, with its standard error and interval."""
        rates = [
            rate
            for part, variant in zip(PARTS, self.fit.rates.variants, strict=True)
            if not variant
            for rate in part.rates
        ]
        return self._with_intervals(self.fit.skills, sorted(rates))

    def _class_table(self, number: int) -> pd.DataFrame | None:
        estimates = self.fit._class_table(number)
        return None if estimates is None else self._with_intervals(estimates, PARTS[number].rates)

    def practice_to_mastery(self, threshold: float = 0.95) -> pd.DataFrame:
        """Each skill's practice to mastery, with its interval."""
        if self.fit.by_group is not None or self.fit.by_resource is not None:
            raise InputError(
                "practice to mastery has no single interval where initial or learn varies by class"
            )
        estimate = self.fit.practice_to_mastery(threshold)
        initial, learn, _, _, forget = (
            self.draws[:, slots] if len(slots) else np.zeros(1) for slots in self.slots
        )
        tail = (1 - self.level) / 2
        low, high = np.quantile(
            practice_to_mastery(initial, learn, forget, threshold),
            [tail, 1 - tail],
            axis=0,
            method="nearest",
        )
        return estimate.to_frame().assign(low=low, high=high)

    def describe(self) -> Summary:
        whole = self.fit.describe()
        verdict = [
            f"{counted(self.not_converged, 'refit')} did not converge, and still count."
        ] * bool(self.not_converged)
        tables = {f"Skills, with {self.level:.0%} intervals": self.skills}
        tables |= {name: rows for name, rows in whole.tables.items() if name != "Skills"}
        return replace(
            whole,
            facts={**whole.facts, "replicates": len(self.draws)},
            verdict=[*whole.verdict, *verdict],
            tables=tables,
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("seed", "level", "not_converged", "skills", "by_item", "by_resource", "by_group")
        return {
            **self.fit.to_dict(),
            "bootstrap": {
                "replicates": len(self.draws),
                **{name: getattr(self, name) for name in names},
            },
        }

    def _figures(self) -> dict[str, "Figure"]:
        return self.fit._figures()

    def _settings(self) -> Mapping[str, str]:
        return {
            **self.fit._settings(),
            "bootstrap": f"{len(self.draws)} replicates, seed {self.seed}",
        }


def _run(
    rows: Rows,
    layout: Layout,
    task: Task,
    replicates: tuple[int, int, int],
    threads: int | None,
    progress: parallel.Progress,
) -> Array:
    histories, tracing = rows.prepare(layout, threads)
    return tracing.bootstrap(histories, (rows.correct, rows.cells), task, replicates, progress)


def bootstrap(
    fit: Fit,
    log: Log | None,
    replicates: int,
    seed: int,
    level: float,
    threads: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Bootstrap:
    if log is None:
        raise InputError("a saved fit holds no answers; pass log= the log that it was fitted to")
    rules, rates, level = fit.setup.rules, fit.rates, limits.number("level", level)
    if (
        texts(log.skill.labels) != texts(rates.skills)
        or (log.histories().sizes(log.correct) != fit.sizes).any()
        or rates.apply(log).unseen
    ):
        raise InputError("this is not the log that the model was fitted to")
    problem = Problem(
        log, rules, tuple(variant and variant.classes.column for variant in rates.variants), threads
    )
    truth = problem.parameters_of(rates, log)
    replicates = parallel.replicates_of(replicates, len(truth) + len(rates.skills))
    table = problem.class_rules(rules, rates.values.T[: len(rules.rates)], fit.setup.strengths)
    run = partial(
        _run, problem.rows, problem.layout, (table, truth, fit.setup.search._replace(starts=1))
    )
    with parallel.progress_bar(replicates, progress) as advance:
        results = parallel.run_replicates(run, range(replicates), seed, threads, executor, advance)
    draws, converged = np.hsplit(results, [len(truth)])
    return Bootstrap(
        fit,
        seed,
        level,
        draws,
        tuple(problem.layout.slots),
        table[:, YES:].sum(axis=1) > 0,
        int((converged == 0).sum()),
    )
