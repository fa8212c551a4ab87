"""Searches as the core takes them, and the structures that they find."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of
from knowstate.blim.fitting import procedure_for
from knowstate.blim.model import Fit
from knowstate.blim.replicates import require_whole_counts
from knowstate.data.responses.responses import Responses
from knowstate.data.structures import building
from knowstate.data.structures.building import States
from knowstate.data.structures.skills import SkillTable
from knowstate.data.structures.structure import Structure
from knowstate.estimation import parallel
from knowstate.options.blim import FitOptions, ResamplingOptions
from knowstate.output.summary import reading_notes

FAMILIES = ("prerequisites", "skills", "states")
MOST_SKILLS = 64
#: A resample's share of the effort.
RESAMPLE_EFFORT = 0.2


class Shape(NamedTuple):
    """A structure as its family describes it."""

    family: str
    #: Per item, what it needs or its skills; or the states.
    sets: BitSets
    #: The names of the skills and what each needs, if they are given.
    skills: tuple[Any, ...] | None = None
    needs: BitSets | None = None

    @classmethod
    def of(cls, structure: Structure) -> Self:
        """In the narrowest family that holds it."""
        skills = structure.skills
        table = skills.table if skills else None
        if structure.graded or (table and (table.rules == "dino").any()):
            raise InputError("a search takes skill tables under the rule dina only")
        if (
            skills
            and table
            and len(table.ways) == len(structure.items)
            and len(skills.names) <= MOST_SKILLS
        ):
            return cls("skills", BitSets.pack(table.used), skills.names, BitSets.pack(table.needs))
        needs = BitSets.pack(structure.precedence.T)
        try:
            is_order = len(_core.from_order(needs, len(structure))) == len(structure)
        except OverflowError:
            is_order = False
        return cls("prerequisites", needs) if is_order else cls("states", structure.bits)

    def structure(self, items: tuple[Any, ...], named: bool) -> Structure:
        if self.family == "prerequisites":
            return Structure.of(States(items, building.from_order(self.sets), named))
        members = self.sets.unpack()
        if self.family == "states":
            ends = np.repeat([[False], [True]], len(items), axis=1)
            members = np.vstack([members, ends])
            members = members[np.lexsort([*~members.T[::-1], members.sum(axis=1)])]
            return Structure.of(
                building.from_members(items, members, named=named)._replace(notes=())
            )
        names = self.skills or tuple(f"skill {number}" for number in range(1, members.shape[1] + 1))
        needs = self.needs.unpack() if self.needs else np.eye(len(names), dtype=bool)
        table = SkillTable(
            members, np.arange(len(items)), needs, np.full(len(items), "dina", object)
        )
        return Structure.of(
            building.under_rule(States(items, np.empty(0), named), names, table, {})
        )


class Job(NamedTuple):
    family: str
    #: The students that count, per row.
    counts: Array
    seed: int
    stream: int
    max_slip: float
    max_guess: float
    max_states: int
    effort: float
    #: Where it starts, what changes are counted from, and what each given skill needs.
    start: BitSets | None = None
    given: BitSets | None = None
    needs: BitSets | None = None


class Found(NamedTuple):
    shape: Shape
    score: float
    #: What it took; no less than its job's if it was cut short.
    effort: float


def _search(
    answers: Array, jobs: list[Job], progress: parallel.Progress = None
) -> list[dict[str, Any]]:
    return _core.search(answers, jobs, progress)


class Searcher:
    """Runs searches on parts of one data set. A part is a number of students per row."""

    def __init__(
        self, responses: Responses, given: Shape | None, max_states: int, options: ResamplingOptions
    ) -> None:
        require_whole_counts(responses.counts)
        responses = replace(responses, groups=None)
        limits.within("items in a search", len(responses.items))
        limits.within(
            "numbers in one result",
            (options.resamples + 1) * len(responses),
            "; ask for fewer resamples",
        )
        self.responses, self.given, self.max_states, self.options = (
            responses,
            given,
            max_states,
            options,
        )
        self.counts = responses.counts * (responses.answers >= 0).any(axis=1)
        right, wrong = (self.counts @ (responses.answers == answer) for answer in (1, 0))
        items = index_of(responses.items)
        if len(unanswered := items[right + wrong == 0]):
            raise InputError(f"nobody answered {listing(unanswered)}; leave such items out")
        self.notes = tuple(reading_notes(responses.notes, responses.dropped))
        if len(alike := items[right * wrong == 0]):
            self.notes = (
                f"All students answered {listing(alike)} alike, so nothing that is said of such "
                "an item rests on evidence.",
                *self.notes,
            )
        self.random, self.streams = np.random.default_rng(options.seed), iter(range(2**63))

    def part(self, share: float) -> Array:
        """That share of the students, at random."""
        counts = self.counts.astype(np.int64)
        limits.within("students to simulate", counts.sum())
        return self.random.multivariate_hypergeometric(counts, round(share * counts.sum())).astype(
            float
        )

    def job(
        self,
        family: str,
        part: Array,
        caps: Sequence[float],
        effort: float = 1,
        start: Shape | None = None,
    ) -> Job:
        weights, given = self.responses.weights, self.given
        counts = part if weights is None else part * weights / self.responses.design_effect
        start, (max_slip, max_guess) = start or given, caps
        return Job(
            family,
            counts,
            self.options.seed,
            next(self.streams),
            max_slip,
            max_guess,
            self.max_states,
            effort * self.options.effort,
            start.sets if start else None,
            given.sets if given else None,
            given.needs if given else None,
        )

    def resamples(
        self, family: str, caps: Sequence[float], start: Shape | None = None
    ) -> list[Job]:
        """Each in a random half of the students."""
        count = self.options.resamples if self.counts.sum() > 1 else 0
        return [
            self.job(family, self.part(0.5), caps, RESAMPLE_EFFORT, start) for _ in range(count)
        ]

    def fit(
        self, structure: Structure, part: Array, caps: Sequence[float] = (1, 1), **more: Any
    ) -> Fit:
        options = FitOptions(max_slip=caps[0], max_guess=caps[1], starts=2, tolerance=1e-2, **more)
        return Fit.of(
            replace(self.responses, counts=part), structure, procedure_for(structure, options)
        )

    def run(self, jobs: list[Job]) -> list[Found]:
        answers, options = self.responses.answers, self.options
        with parallel.progress_bar(len(jobs), options.progress, "searches") as advance:
            if options.executor is None:
                results = _search(answers, jobs, advance)
            else:
                tasks = [partial(_search, answers, [job]) for job in jobs]
                results = [
                    found
                    for [found] in parallel.gather(tasks, options, lambda: advance and advance(1))
                ]
        labels = self.given[2:] if self.given else (None, None)
        return [
            Found(
                Shape(job.family, BitSets(found.pop("universe"), found.pop("words")), *labels),
                **found,
            )
            for job, found in zip(jobs, results, strict=True)
        ]
