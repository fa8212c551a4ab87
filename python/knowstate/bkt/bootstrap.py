"""Intervals for a tracing fit, from the posterior of its rates."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import flags, limits, parallel
from knowstate.bkt.fitted import Fit
from knowstate.bkt.problem import Problem
from knowstate.bkt.rates import INITIAL, LEARN, PARTS, RATES, ClassTables, practice_to_mastery
from knowstate.errors import InputError, counted
from knowstate.labels import Array, texts
from knowstate.log import Log
from knowstate.results import Reportable, Summary, immutable, table
from knowstate.rules import LOWER, UPPER, YES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Fewer draws would place the ends of an interval too loosely.
FEWEST_DRAWS = 400


@immutable
class Bootstrap(Reportable, ClassTables):
    """Standard errors and intervals, as `Fit.bootstrap` returns them."""

    fit: Fit
    seed: int
    level: float
    #: Draws x parameters, and per rate, each cell's parameter.
    draws: Array
    slots: tuple[Array, ...]
    #: Per parameter: whether it has neither evidence nor a prior, and whether it is fixed.
    is_open: Array
    is_fixed: Array
    #: The skills whose draws mixed too slowly to give more than rough intervals.
    not_converged: int

    def _with_intervals(self, estimates: pd.DataFrame, rates: list[int]) -> pd.DataFrame:
        columns = {}
        for rate in (rate for rate in rates if len(self.slots[rate])):
            slots, name = self.slots[rate], RATES[rate]
            columns[name] = estimates[name]
            found = parallel.intervals(self.draws[:, slots], estimates[name].to_numpy(), self.level)
            for suffix, values in found.items():
                columns[f"{name}_{suffix}"] = np.where(
                    (self.is_open | self.is_fixed)[slots], np.nan, values
                )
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
        """Each skill's practice to mastery, with its interval; NaN if a rate has no evidence."""
        if self.fit.by_group is not None or self.fit.by_resource is not None:
            raise InputError(
                "practice to mastery has no single interval where initial or learn varies by class"
            )
        estimate = self.fit.practice_to_mastery(threshold)
        initial, learn, _, _, forget = (
            self.draws[:, slots] if len(slots) else np.zeros(1) for slots in self.slots
        )
        tail = (1 - self.level) / 2
        draws = practice_to_mastery(initial, learn, forget, threshold)
        low = np.minimum(np.quantile(draws, tail, axis=0, method="lower"), estimate)
        high = np.maximum(np.quantile(draws, 1 - tail, axis=0, method="higher"), estimate)
        is_open = self.is_open[self.slots[INITIAL]] | self.is_open[self.slots[LEARN]]
        return estimate.to_frame().assign(low=low.mask(is_open), high=high.mask(is_open))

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
            facts={**whole.facts, "draws": len(self.draws)},
            verdict=verdict,
            tables={f"Skills{suffix}": skills, **tables},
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
        return {**self.fit._settings(), "bootstrap": f"{len(self.draws)} draws, seed {self.seed}"}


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
        or (log.histories(threads).sizes(log.correct) != fit.sizes).any()
        or rates.apply(log).unseen
    ):
        raise InputError("this is not the log that the model was fitted to")
    columns = tuple(variant and variant.classes.column for variant in rates.variants)
    problem = Problem(log, rules, columns, threads, executor)
    estimates = problem.parameters_of(rates, log)
    draws = max(parallel.replicates_of(replicates, len(estimates)), FEWEST_DRAWS)
    limits.within("numbers in one result", draws * len(estimates), "; take fewer skills at a time")
    table = problem.class_rules(rules, rates.values.T[: len(rules.rates)], fit.setup.strengths)
    task = (table, estimates, fit.setup.search._replace(seed=limits.seed_of(seed)))
    values, independent = problem.sample(task, draws, progress)

    evidence = problem.per_parameter(fit.evidence)
    for part, trials in zip(PARTS, fit.class_evidence, strict=True):
        for rate, own in zip(part.rates, () if trials is None else trials.T, strict=False):
            evidence[problem.layout.slots[rate]] = own[: len(problem.layout.slots[rate])]
    is_fixed = table[:, LOWER] == table[:, UPPER]
    is_open = (evidence < flags.NO_EVIDENCE) & ~table[:, YES:].any(axis=1) & ~is_fixed
    rough = np.unique(problem.skill_of_parameter[independent < parallel.FEW_DRAWS])
    return Bootstrap(
        fit, seed, level, values, tuple(problem.layout.slots), is_open, is_fixed, len(rough)
    )
