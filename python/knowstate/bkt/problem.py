"""A log laid out for the core, and fitted or sampled here or on an executor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from knowstate import _core
from knowstate.base.labels import Array
from knowstate.bkt.checks import Sizes
from knowstate.bkt.prediction import Rows
from knowstate.bkt.rates import PART_OF, PARTS, Classes, Rates, Strata, by_rate
from knowstate.data.logs.log import Log
from knowstate.estimation import parallel
from knowstate.estimation.rules import Rules
from knowstate.options.fitting import Replicating, Search, Workers


class Layout(NamedTuple):
    """Per fitted rate: each skill's leader and, if it varies by class, each stratum's skill."""

    leaders: list[Array]
    classes: list[Array | None]


class Task(NamedTuple):
    """Each list has an entry per fitted rate."""

    rules: Rules
    search: Search
    #: Per skill, the rate that its classes are pulled to; and how hard, in answers.
    centres: list[Array]
    strengths: list[float]
    #: Per stratum.
    warm: list[Array] | None
    #: For a skill whose starts end at different maxima.
    more_starts: int = 0


class Shard(NamedTuple):
    """Some skills' rows as bare arrays, which is all that a worker needs."""

    layout: Layout
    student: Array
    skill: Array
    order: Array | None
    rows: Rows

    def take(self, rows: Array) -> "Shard":
        order, *strata = (
            None if column is None else column[rows] for column in (self.order, *self.rows.strata)
        )
        return Shard(
            self.layout,
            self.student[rows],
            self.skill[rows],
            order,
            Rows(self.rows.correct[rows], strata),
        )

    def prepare(self) -> tuple[_core.Histories, _core.Tracing]:
        histories = _core.Histories(
            self.student, self.skill, self.order, len(self.layout.leaders[0])
        )
        return histories, _core.Tracing(histories, self.rows, self.layout)

    def fit(self, task: Task) -> "_core.Fitted":
        return self.prepare()[1].fit(task)

    def sample(self, task: Task, draws: int) -> "list[_core.RateDraws]":
        return self.prepare()[1].sample(task, draws)


class Problem:
    def __init__(self, log: Log, rules: Rules, columns: Sequence[str | None]) -> None:
        """`columns` has, per part, the column that it varies by."""
        self.log, self.strata = log, Strata.of(log, columns)
        classes = [self.strata.classes[part] for part in PART_OF[: len(rules.rates)]]
        layout = Layout(
            list(rules.leaders.astype(np.uint32)),
            [own.skills.astype(np.uint32) if own else None for own in classes],
        )
        student, skill = log.student.codes.view(np.uint32), log.skill.codes.view(np.uint32)
        self.whole = Shard(layout, student, skill, log.order, Rows(log.correct, self.strata.of_row))
        self.histories, self.tracing = self.whole.prepare()
        self.sizes = Sizes(**self.histories.sizes(log.correct))
        #: Per skill. A unit is a skill, or several that ties link, and is fitted by itself.
        self.units = self.tracing.units()

    def start_from(self, rates: Rates, classes: Sequence[Classes | None]) -> list[Array]:
        tables, _ = rates.of_strata(self.log.skill.labels, classes)
        return by_rate(tables)[: len(self.whole.layout.leaders)]

    def learn(
        self,
        rules: Rules,
        search: Search,
        design: Array | None,
        shrinkage: float | None,
        warm: Rates | None,
    ) -> Task:
        """The task of the last fit, with the priors and the pull that all skills suggest."""
        by_stratum, by_skill = (
            self.start_from(warm, classes) if warm else None
            for classes in (self.strata.classes, [None] * len(PARTS))
        )
        task = Task(
            rules, search, list(np.zeros_like(rules.lower)), [0.0] * len(rules.rates), by_stratum
        )
        found = self.tracing.learn(
            self.histories, self.whole.rows, task, design, shrinkage, by_skill
        )
        rules = rules._replace(yes=np.array(found["yes"]), no=np.array(found["no"]))
        return Task(
            rules,
            replace(search, starts=found["starts"]),
            found["centres"],
            found["strengths"],
            found["warm"],
        )

    def _shards(self) -> list[Shard]:
        """Whole units, in runs of about equally many rows."""
        unit_of_row = self.units[self.whole.skill]
        sizes = np.bincount(unit_of_row)
        shard_of_row = ((sizes.cumsum() - sizes) * parallel.TASKS // len(unit_of_row)).astype(
            np.uint8
        )[unit_of_row]
        runs = np.split(shard_of_row.argsort(kind="stable"), np.bincount(shard_of_row).cumsum())
        return [self.whole.take(rows) for rows in runs if len(rows)]

    def fit(self, task: Task, workers: Workers) -> "_core.Fitted":
        if workers.executor is None:
            return self.tracing.fit(task)
        return reduce(
            _added, parallel.gather([partial(shard.fit, task) for shard in self._shards()], workers)
        )

    def sample(self, task: Task, draws: int, options: Replicating) -> list[tuple[Array, Array]]:
        """Per rate: strata x draws, and how many independent draws each stratum's are worth."""
        units = int(self.units.max()) + 1
        with parallel.progress_bar(units, options.progress, "skills") as advance:
            if options.executor is None:
                return [
                    (own["values"], own["independent"])
                    for own in self.tracing.sample(task, draws, advance)
                ]
            tasks = [partial(shard.sample, task, draws) for shard in self._shards()]
            parts = parallel.gather(
                tasks, options, lambda: advance and advance(units // len(tasks))
            )
        found = []
        for shards in zip(*parts, strict=True):
            strata, values, independent = (
                np.concatenate([shard[name] for shard in shards])
                for name in ("strata", "values", "independent")
            )
            found.append((values[strata.argsort()], independent[strata.argsort()]))
        return found


def _added(first: Any, second: Any) -> Any:
    """A shard leaves zeros for the skills that are not its own."""
    if isinstance(first, dict):
        return {name: _added(first[name], second[name]) for name in first}
    return list(map(_added, first, second)) if isinstance(first, list) else first + second
