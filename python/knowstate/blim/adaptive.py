"""Adaptive testing."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of, locate
from knowstate.blim.diagnosis import Diagnosis, diagnose
from knowstate.blim.parameters import Parameters
from knowstate.data.responses.responses import Responses
from knowstate.estimation import parallel
from knowstate.options.blim import AdaptiveOptions, AdaptiveRun
from knowstate.output import saving, schema
from knowstate.output.results import Result, immutable, table
from knowstate.output.saving import Saveable
from knowstate.output.summary import Summary
from knowstate.tables.answers import NO_ANSWER


class AdaptiveTest(Saveable):
    """One student's test in progress. It can be saved, loaded and resumed.

    while (item := test.next_item()) is not None:
        test.answer(item, ask(item))
    """

    def __init__(self, model: Parameters, options: AdaptiveOptions) -> None:
        self.model, self.confidence = model, options.confidence
        self.max_items = options.max_items or len(model.structure.items)
        self._asked: list[tuple[int, bool]] = []
        self._record([])

    def _record(self, answers: list[tuple[Any, Any]]) -> None:
        asked = list(self._asked)
        for item, correct in answers:
            place = int(locate([item], self.model.structure.items, "item", "the answer")[0])
            if not isinstance(correct, Integral | float | np.bool_) or correct not in (0, 1):
                raise InputError(
                    f"the answer to {listing([item])} is {correct!r}; use 1 or True, or 0 or False"
                )
            if place in dict(asked):
                raise InputError(f"item {listing([item])} has been answered already")
            asked.append((place, bool(correct)))
        standing = self.model.core.assess(asked, self.confidence)
        if standing is None:
            raise InputError(
                "rates of exactly 0 or 1 make this answer impossible; allow the rates some room"
            )
        self._asked, self._standing = asked, standing

    def answer(self, item: object, correct: bool | float) -> None:
        """Record the answer to any item that has none yet."""
        self._record([(item, correct)])

    def next_item(self) -> Any:
        """The item whose answer says most about the state, or None if the test is over."""
        place = self._standing["next_item"]
        is_over = place is None or len(self._asked) >= self.max_items
        return None if is_over else self.model.structure.items[place or 0]

    @property
    def finished(self) -> bool:
        return self.next_item() is None

    @property
    def answers(self) -> dict[Any, bool]:
        return {self.model.structure.items[place]: right for place, right in self._asked}

    @property
    def state(self) -> int:
        """The likeliest state, as a row of `structure.to_frame()`."""
        return self._standing["state"]

    @property
    def probability(self) -> float:
        """The posterior probability of the likeliest state."""
        return self._standing["probability"]

    @property
    def information(self) -> pd.Series:
        """Per item, the bits that its answer is expected to give."""
        return pd.Series(
            self._standing["information"], index_of(self.model.structure.items, "item"), copy=True
        )

    def diagnosis(self) -> Diagnosis:
        answers = np.full((1, len(self.model.structure.items)), NO_ANSWER, np.int8)
        for place, right in self._asked:
            answers[0, place] = right
        return diagnose(self.model, Responses(answers, np.ones(1), self.model.structure.items))

    def _stored(self) -> schema.AdaptiveTest:
        answers = list(zip(saving.labels(self.answers), self.answers.values(), strict=True))
        return schema.AdaptiveTest(
            model=self.model._stored(),
            confidence=self.confidence,
            max_items=self.max_items,
            answers=answers,
        )

    @classmethod
    def _restored(cls, saved: schema.AdaptiveTest, model: Parameters) -> Self:
        test = cls(model, AdaptiveOptions(confidence=saved.confidence, max_items=saved.max_items))
        test._record(saved.answers)
        return test

    def __repr__(self) -> str:
        [state] = self.model.structure.state_names(np.array([self.state]))
        return (
            f"Adaptive test after {len(self._asked)} items: {state} with probability "
            f"{self.probability:.3f}"
        )


@immutable
class AdaptiveSimulation(Result):
    """How long adaptive tests are, and how often they are right."""

    model: Parameters
    confidence: float
    results: "_core.Assessed"
    counts: Array

    @table
    def students(self) -> pd.DataFrame:
        return pd.DataFrame(self.results).dropna(axis=1)

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.counts))

    @property
    def mean_length(self) -> float:
        return self._mean(self.results["items_asked"])

    @property
    def agreement(self) -> float:
        """The share of students for whom the full test points to the same state."""
        return self._mean(self.results["state"] == self.results["full_test_state"])

    @property
    def item_agreement(self) -> float:
        """The share of items on whose mastery the two tests' states agree."""
        bits = self.model.structure.bits
        found, full = (
            bits.words[states]
            for states in (self.results["state"], self.results["full_test_state"])
        )
        return 1 - self._mean(np.bitwise_count(found ^ full).sum(axis=1)) / bits.universe

    @property
    def accuracy(self) -> float | None:
        """The share of simulated students whose true state is found; None for real students."""
        return (
            None
            if self.results["true_state"] is None
            else self._mean(self.results["state"] == self.results["true_state"])
        )

    def describe(self) -> Summary:
        confident = self._mean(self.results["probability"] >= self.confidence)
        facts = {
            "students": int(self.counts.sum()),
            "items asked": f"{self.mean_length:.1f} of {len(self.model.structure.items)} on "
            "average",
            f"reached confidence {self.confidence:g}": f"{confident:.1%}",
            "same state as the full test": f"{self.agreement:.1%}",
            "same mastery per item": f"{self.item_agreement:.1%}",
        }
        if self.accuracy is not None:
            facts["true state found"] = f"{self.accuracy:.1%}"
            facts["found by the full test"] = (
                f"{self._mean(self.results['full_test_state'] == self.results['true_state']):.1%}"
            )
        return Summary("Adaptive testing", facts)


def simulate_tests(model: Parameters, options: AdaptiveRun) -> AdaptiveSimulation:
    students, answers = options.students, None
    if np.isscalar(students) and not isinstance(students, str):
        counts = np.ones(parallel.replicates_of(students, 5, "students"))
    else:
        responses = diagnose(model, students).responses  # Refuses impossible answers.
        answers, counts = responses.answers, responses.weighted_counts
    stopping = (options.confidence, options.max_items or len(model.structure.items))
    results = model.core.simulate_assessments(answers, stopping, len(counts), options.seed)
    return AdaptiveSimulation(model, options.confidence, results, counts)
