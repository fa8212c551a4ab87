"""A log and its rules, laid out as the core's parameters, and fitted here or on an executor."""

from concurrent.futures import Executor
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from knowstate import _core, parallel
from knowstate.bkt.rates import PARTS, RATES, Classes, Part, Rates
from knowstate.labels import Array
from knowstate.log import Log
from knowstate.rules import YES, Rules
from knowstate.search import Search


class Layout(NamedTuple):
    #: Per rate, each cell's parameter. `forget` has none without forgetting.
    slots: list[Array]
    #: A unit is a skill, or several that ties link, and is fitted by itself.
    unit_of_skill: Array
    unit_of_parameter: Array


class Rows(NamedTuple):
    """A log as bare arrays, which is all that a worker needs."""

    student: Array
    skill: Array
    order: Array | None
    correct: Array
    cells: list[Array | None]

    def take(self, rows: Array) -> "Rows":
        order, *cells = (
            None if column is None else column[rows] for column in (self.order, *self.cells)
        )
        return Rows(self.student[rows], self.skill[rows], order, self.correct[rows], cells)

    def prepare(self, layout: Layout, threads: int | None) -> tuple[_core.Histories, _core.Tracing]:
        histories = _core.Histories(
            self.student, self.skill, self.order, len(layout.unit_of_skill), threads
        )
        return histories, _core.Tracing(histories, (self.correct, self.cells), layout, threads)


class Solution(NamedTuple):
    values: Array
    #: Per parameter: the expected yes and no.
    counts: Array
    #: Per unit: how its climb went.
    climbs: Array


#: Each parameter's rule, a warm start, and the search.
Task = tuple[Array, Array | None, Search]


def _solve_part(rows: Rows, layout: Layout, task: Task, threads: int | None) -> tuple[Array, ...]:
    return rows.prepare(layout, threads)[1].fit(task)


def _sample_part(
    rows: Rows, layout: Layout, task: Task, draws: int, threads: int | None
) -> tuple[Array, Array]:
    """Only the columns of the part's own parameters."""
    drawn = rows.prepare(layout, threads)[1].sample(task, draws, None)
    own = drawn["independent"] > 0
    return drawn["values"][:, own], drawn["independent"]


class Problem:
    def __init__(
        self,
        log: Log,
        rules: Rules,
        columns: tuple[str | None, ...],
        threads: int | None,
        executor: Executor | None = None,
    ) -> None:
        """`columns` has, per part, the column that it varies by."""
        self.threads, self.executor = parallel.threads_per_task(threads, executor), executor
        found = [
            Classes.of(log, column, part.option) if column is not None else (None, None)
            for column, part in zip(columns, PARTS, strict=True)
        ]
        self.classes = [classes for classes, _ in found]
        self.rows = Rows(
            log.student.codes.view(np.uint32),
            log.skill.codes.view(np.uint32),
            log.order,
            log.correct,
            [cells for _, cells in found],
        )

        # Each parameter is one rate of one skill (the leader of its ties), or of a class.
        skills = np.arange(len(log.skill.labels))
        slots = [np.empty(0, np.uint32)] * len(RATES)
        owners: list[Array] = []
        self.varies = [False] * len(rules.rates)
        for rate, leaders in enumerate(rules.leaders):
            classes = next(
                classes
                for classes, part in zip(self.classes, PARTS, strict=True)
                if rate in part.rates
            )
            self.varies[rate] = classes is not None
            own = classes.skills if classes else skills[leaders == skills]
            within = np.arange(len(own)) if classes else np.searchsorted(own, leaders)
            slots[rate] = (sum(map(len, owners)) + within).astype(np.uint32)
            owners.append(own)
        self.skill_of_parameter = np.concatenate(owners)
        self.rate_of_parameter = np.repeat(np.arange(len(owners)), list(map(len, owners)))
        units = _units(rules.leaders)
        self.layout = Layout(slots, units, units[self.skill_of_parameter])

    def per_parameter(self, by_rate_and_skill: Array) -> Array:
        return by_rate_and_skill[self.rate_of_parameter, self.skill_of_parameter]

    def per_skill(self, rate: int, values: Array) -> Array:
        """A rate's parameters by skill: summed, where it varies."""
        slots = self.layout.slots[rate]
        if not self.varies[rate]:
            return values[slots]
        sums = np.zeros((len(self.layout.unit_of_skill), *values.shape[1:]))
        np.add.at(sums, self.skill_of_parameter[slots], values[slots])
        return sums

    def class_rules(self, rules: Rules, by_skill: Array, strengths: Array) -> Array:
        """Each parameter's rule. A class shares its skill's prior and is pulled to its rate."""
        table = rules.table.copy()
        towards_skill = strengths[:, None, None] * np.stack([by_skill, 1 - by_skill], axis=-1)
        for rate in np.flatnonzero(self.varies):
            classes = np.bincount(self.skill_of_parameter[self.layout.slots[rate]])
            table[rate, :, YES:] = table[rate, :, YES:] / classes[:, None] + towards_skill[rate]
        return self.per_parameter(table)

    def parameters_of(self, rates: Rates, log: Log) -> Array:
        """A model's rates as the problem's parameters."""
        places, by_skill = rates.of_skills(log.skill.labels)
        values = self.per_parameter(by_skill.T)
        for part, classes, variant in zip(PARTS, self.classes, rates.variants, strict=True):
            if classes and variant and classes.column == variant.classes.column:
                found = variant.classes.find(places[classes.skills], classes.labels)
                for column, rate in enumerate(part.rates):
                    if len(slots := self.layout.slots[rate]):
                        values[slots[found >= 0]] = variant.values[found[found >= 0], column]
        return values

    def of_cells(self, part: Part, values: Array) -> Array:
        """Cells x the part's rates, from values per parameter; 0 for a rate that is not fitted."""
        slots = [self.layout.slots[rate] for rate in part.rates]
        return np.column_stack(
            [values[own] if len(own) else np.zeros(len(slots[0])) for own in slots]
        )

    @cached_property
    def prepared(self) -> tuple[_core.Histories, _core.Tracing]:
        return self.rows.prepare(self.layout, self.threads)

    @cached_property
    def _parts(self) -> list[Rows]:
        """Whole units, in runs of about equally many rows."""
        unit_of_row = self.layout.unit_of_skill[self.rows.skill]
        sizes = np.bincount(unit_of_row)
        part_of_row = ((sizes.cumsum() - sizes) * parallel.TASKS // len(unit_of_row)).astype(
            np.uint8
        )[unit_of_row]
        runs = np.split(part_of_row.argsort(kind="stable"), np.bincount(part_of_row).cumsum())
        return [self.rows.take(rows) for rows in runs if len(rows)]

    def solve(self, task: Task) -> Solution:
        if self.executor is None:
            return Solution(*self.prepared[1].fit(task))
        parts = parallel.gather(
            [partial(_solve_part, rows, self.layout, task, self.threads) for rows in self._parts],
            self.executor,
        )
        # Each part leaves zeros for the units that are not its own.
        return Solution(*(reduce(np.add, arrays) for arrays in zip(*parts, strict=True)))

    def sample(self, task: Task, draws: int, progress: bool | None) -> tuple[Array, Array]:
        """Draws x parameters, and how many independent draws each parameter's are worth."""
        units = int(self.layout.unit_of_skill.max()) + 1
        with parallel.progress_bar(units, progress, "skills") as advance:
            if self.executor is None:
                drawn = self.prepared[1].sample(task, draws, advance)
                return drawn["values"], drawn["independent"]
            tasks = [
                partial(_sample_part, rows, self.layout, task, draws, self.threads)
                for rows in self._parts
            ]
            parts = parallel.gather(
                tasks, self.executor, lambda _: advance and advance(units // len(tasks))
            )
        values = np.empty((draws, len(self.rate_of_parameter)))
        for own, independent in parts:
            values[:, independent > 0] = own
        return values, np.sum([independent for _, independent in parts], axis=0)


def _units(leaders: Array) -> Array:
    skills = np.arange(leaders.shape[1], dtype=np.uint32)
    if (leaders == skills).all():
        return skills
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array(
        (np.ones(leaders.size), (np.tile(skills, len(leaders)), leaders.ravel())),
        shape=(len(skills),) * 2,
    )
    return connected_components(links, directed=False)[1].astype(np.uint32)
