"""Candidate structures from data, by inductive item tree analysis."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError
from knowstate.base.labels import Array
from knowstate.blim.comparing import compare
from knowstate.blim.comparison import Comparison
from knowstate.blim.replicates import require_whole_counts
from knowstate.data.responses.reading import read_responses
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.building import States
from knowstate.data.structures.structure import Structure
from knowstate.options.reading import Source
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

MOST_ITEMS = 100


@immutable
class Proposal(Result):
    """Structures proposed from some students, and the other students to judge them on."""

    structures: tuple[Structure, ...]
    #: Each structure's minimised corrected `diff` (Sargin and Ünlü 2009): less is better.
    misfits: Array
    held_out: Responses

    @property
    def candidates(self) -> dict[str, Structure]:
        return {f"proposal {number}": each for number, each in enumerate(self.structures, 1)}

    @table
    def table(self) -> pd.DataFrame:
        columns = {
            "states": list(map(len, self.structures)),
            "prerequisites": [len(each.prerequisites()) for each in self.structures],
            "diff": self.misfits,
        }
        return pd.DataFrame(columns, pd.Index(self.candidates, name="candidate"))

    def compare(
        self,
        rivals: Mapping[Any, Source] | None = None,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
    ) -> Comparison:
        """Compare the proposals, and any `rivals`, on the students who were held out."""
        return compare(
            self.held_out, {**self.candidates, **(rivals or {})}, threads=threads, executor=executor
        )

    def describe(self) -> Summary:
        verdict = [
            f"Judge them with .compare(), on the {self.held_out.students:,.0f} students who were "
            "held out."
        ]
        return Summary(
            "Structures proposed by item tree analysis", {}, verdict, {"Candidates": self.table}
        )


def propose(
    responses: Source,
    *,
    count: int = 5,
    held_out: float = 0.5,
    max_states: int = 2000,
    seed: int = 0,
) -> Proposal:
    """Propose up to `count` structures of at most `max_states` states from the data.

    A share of the students is `held_out`, because a structure always flatters those it came from.
    """
    responses = read_responses(responses)
    items = len(responses.items)
    if not 2 <= items <= MOST_ITEMS:
        raise InputError(f"item tree analysis takes 2 to {MOST_ITEMS} items, not {items}")
    count, max_states = (
        limits.whole("count", count),
        limits.whole("max_states", max_states, 2, limits.MOST["states"]),
    )
    require_whole_counts(responses.counts)
    random = np.random.default_rng(limits.seed_of(seed))
    judging = random.binomial(
        responses.counts.astype(np.int64), limits.number("held_out", held_out)
    ).astype(float)
    proposing = responses.counts - judging
    if not judging.any() or not proposing.any():
        raise InputError(f"held_out={held_out} leaves no students on one side")

    proposing = replace(responses, counts=proposing).weighted_counts
    right, wrong = responses.answers == 1, responses.answers == 0
    together = ((right | wrong).T * proposing) @ (right | wrong)
    against = np.divide(
        (wrong.T * proposing) @ right, together, np.full((items, items), np.nan), where=together > 0
    )
    solved = proposing @ right / np.maximum(together.diagonal(), 1)
    relations = _core.item_trees(against).reshape(-1, items, -(-items // 64))
    misfits = (
        np.array(
            [_misfit(BitSets(items, needs).unpack().T, against, solved) for needs in relations]
        )
        * proposing.sum() ** 2
    )

    chosen: dict[int, Structure] = {}
    for number in misfits.argsort(kind="stable"):
        try:
            states = _core.closure(BitSets(items, relations[number]), max_states)
        except OverflowError:
            continue
        chosen[number] = Structure.of(States(responses.items, states, responses.named))
        if len(chosen) == count:
            break
    if not chosen:
        raise InputError(
            f"the answers suggest no structure of at most {max_states:,} states; raise max_states"
        )
    others = replace(responses, counts=judging).take(judging > 0)
    return Proposal(tuple(chosen.values()), misfits[list(chosen)], others)


def _misfit(before: Array, against: Array, solved: Array) -> float:
    """The mean squared gap between the counterexamples and what one error rate predicts."""
    first, second = np.meshgrid(solved, solved, indexing="ij")
    cases = [before, before.T]
    constant = np.select(cases, [0, second - first], (1 - first) * second)
    per_error = np.select(cases, [second, first], 0)
    pairs = np.isfinite(against) & ~np.eye(len(solved), dtype=bool)
    left, per_error = (against - constant)[pairs], per_error[pairs]
    error_rate = left @ per_error / max(per_error @ per_error, 1e-300)
    return float(np.mean((left - error_rate * per_error) ** 2))
