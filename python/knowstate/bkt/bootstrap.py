"""Intervals for a tracing fit, from the posterior of its rates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, counted
from knowstate.base.labels import texts
from knowstate.bkt.estimate import Estimate
from knowstate.bkt.prediction import Application
from knowstate.bkt.problem import Problem, Task
from knowstate.bkt.rates import (
    FORGET,
    INITIAL,
    LEARN,
    PART_OF,
    PARTS,
    RATES,
    ClassTables,
    practice_to_mastery,
)
from knowstate.data.logs.log import Log
from knowstate.estimation import flags, parallel
from knowstate.estimation.draws import Draws, Intervals
from knowstate.options.bkt import BootstrapOptions
from knowstate.output.results import immutable, table
from knowstate.output.summary import Summary

#: Fewer draws would place the ends of an interval too loosely.
FEWEST_DRAWS = 400


@immutable
class Bootstrap(Intervals, ClassTables):
    """Standard errors and intervals, as `Fit.bootstrap` returns them."""

    fit: Estimate
    #: Per fitted rate.
    draws: tuple[Draws, ...]

    @property
    def not_converged(self) -> int:
        """The skills whose draws mixed too slowly to give more than rough intervals."""
        rough = [
            self.fit._skills_of_strata(rate)[own.is_rough] for rate, own in enumerate(self.draws)
        ]
        return len(np.unique(np.concatenate(rough)))

    def _of_parts(self, parts: Sequence[int]) -> dict[str, Draws]:
        return {RATES[rate]: own for rate, own in enumerate(self.draws) if PART_OF[rate] in parts}

    @table
    def skills(self) -> pd.DataFrame:
        """Each rate that does not vary by class, with its standard error and interval."""
        plain = [number for number, variant in enumerate(self.fit.rates.variants) if not variant]
        return self._with_intervals(self.fit.skills, self._of_parts(plain))

    def _class_table(self, number: int) -> pd.DataFrame | None:
        estimates = self.fit._class_table(number)
        return (
            None if estimates is None else self._with_intervals(estimates, self._of_parts([number]))
        )

    def practice_to_mastery(self, threshold: float = 0.95) -> pd.DataFrame:
        """Each skill's practice to mastery, with its interval; NaN if a rate has no evidence."""
        if self.fit.by_group is not None or self.fit.by_resource is not None:
            raise InputError(
                "practice to mastery has no single interval where initial or learn varies by class"
            )
        estimate, tail = self.fit.practice_to_mastery(threshold), (1 - self.level) / 2
        initial, learn = self.draws[INITIAL], self.draws[LEARN]
        forget = self.draws[FORGET].values if len(self.draws) > FORGET else np.zeros(1)
        practices = practice_to_mastery(initial.values, learn.values, forget, threshold)
        low = np.minimum(np.quantile(practices, tail, axis=1, method="lower"), estimate)
        high = np.maximum(np.quantile(practices, 1 - tail, axis=1, method="higher"), estimate)
        fixed = self.fit.setup.rules.fixed
        is_known = (initial.has_interval | fixed[INITIAL]) & (learn.has_interval | fixed[LEARN])
        return estimate.to_frame().assign(low=low.where(is_known), high=high.where(is_known))

    def describe(self) -> Summary:
        whole, suffix = self.fit.describe(), f", with {self.level:.0%} intervals"
        verdict = list(whole.verdict)
        if self.not_converged:
            verdict.append(
                f"The intervals of {counted(self.not_converged, 'skill')} are rough; ask for more "
                "replicates."
            )
        tables = dict(whole.tables)
        skills = self.skills.drop(columns="flags").assign(doubt=tables.pop("Skills")["doubt"])
        for number, part in enumerate(PARTS):
            if tables.pop(f"By {part.keyword}", None) is not None:
                tables[f"By {part.keyword}{suffix}"] = self._class_table(number)
        return replace(
            whole,
            facts={**whole.facts, "draws": self.replicates},
            verdict=verdict,
            tables={f"Skills{suffix}": skills, **tables},
        )

    def _findings(self) -> dict[str, Any]:
        return self._fields("skills by_item by_resource by_group")


def bootstrap(fit: Estimate, log: Log | None, options: BootstrapOptions) -> Bootstrap:
    if log is None:
        raise InputError("a saved fit holds no answers; pass log= the log that it was fitted to")
    rules, rates = fit.setup.rules, fit.rates
    if (
        texts(log.skill.labels) != texts(rates.skills)
        or not np.array_equal((problem := Problem(log, rules, rates.columns)).sizes, fit.sizes)
        or Application.of(rates, log, problem.strata).unseen
    ):
        raise InputError("this is not the log that the model was fitted to")
    parameters = sum(map(len, fit.trials))
    count = max(parallel.replicates_of(options.replicates, parameters), FEWEST_DRAWS)
    limits.within("numbers in one result", count * parameters, "; take fewer skills at a time")
    search, centres = (
        replace(fit.setup.search, seed=options.seed),
        list(rates.values.T[: len(rules.rates)]),
    )
    task = Task(
        rules,
        search,
        centres,
        fit.setup.strengths.tolist(),
        problem.start_from(rates, problem.strata.classes),
    )
    draws = []
    for rate, (values, independent) in enumerate(problem.sample(task, count, options)):
        skills = fit._skills_of_strata(rate)
        has_prior = rules.prior_strength[rate, skills] + task.strengths[rate] > 0
        is_told = has_prior | (fit.trials[rate] >= flags.NO_EVIDENCE)
        draws.append(Draws(values, independent, is_told & ~rules.fixed[rate, skills]))
    return Bootstrap(fit, options.seed, options.level, count, tuple(draws))
