"""A structure with known rates."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import _core, limits
from knowstate.blim.diagnosis import Diagnosis, diagnose
from knowstate.blim.identification import Undetermined
from knowstate.blim.matching import match
from knowstate.errors import InputError, listing
from knowstate.files.structures import read_structure
from knowstate.labels import Array, index_of, locate
from knowstate.responses import Responses
from knowstate.results import Result, Saveable, Summary, immutable, table
from knowstate.structure import Structure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knowstate.blim.adaptive import AdaptiveSimulation, AdaptiveTest

RATES = ("slip", "guess")


@immutable
class Model(Result, Saveable):
    """A knowledge structure with a slip and a guess per item and a probability per state."""

    structure: Structure
    #: Every slip, then every guess, then the states' probabilities.
    point: Array

    def __init__(self, structure: Any, *, slip: Any, guess: Any, probability: Any = None) -> None:
        """`slip` and `guess` are each a number, a list, or a mapping by item.

        `probability` has one entry per state; by default the states are equally likely.
        """
        structure = read_structure(structure)
        if (
            isinstance(probability, pd.Series | pd.DataFrame)
            and probability.index.dtype.kind == "i"
        ):
            probability = probability.sort_index()
        rates = [
            _per_item(name, given, structure)
            for name, given in zip(RATES, (slip, guess), strict=True)
        ]
        weights = _chances(
            "probability",
            1 / len(structure) if probability is None else probability,
            len(structure),
        )
        if abs(weights.sum() - 1) > 1e-3:
            raise InputError(f"the states' probabilities sum to {weights.sum():g}, not 1")
        weights = weights if abs(weights.sum() - 1) < 1e-9 else weights / weights.sum()
        self.__setstate__({"structure": structure, "point": np.concatenate([*rates, weights])})

    @property
    def rates(self) -> Array:
        """Slip and guess x items."""
        return self.point[: 2 * len(self.structure.items)].reshape(2, -1)

    @property
    def probability(self) -> Array:
        return self.point[2 * len(self.structure.items) :]

    @cached_property
    def core(self) -> _core.Blim:
        return _core.Blim(self.structure.bits, self.point)

    def _rate_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rates.T, index_of(self.structure.items, "item"), RATES)

    @table
    def items(self) -> pd.DataFrame:
        """Indexed by item: slip and guess."""
        return self._rate_table()

    @table
    def states(self) -> pd.DataFrame:
        """Each state's probability, in the row order of `structure.to_frame()`."""
        return pd.DataFrame({"probability": self.probability}).rename_axis("state")

    def likeliest_states(self, count: int = 10) -> pd.DataFrame:
        order = np.argsort(-self.probability, kind="stable")[:count]
        return self.states.iloc[order].assign(items=self.structure.state_names(order))

    def simulate(self, students: int, *, seed: int = 0, replicate: int = 0) -> Responses:
        """Complete answers of new students. Each `replicate` of a seed is independent."""
        students = limits.whole("students", students)
        limits.within("students to simulate", students)
        limits.within("numbers in one result", students * len(self.structure.items))
        answers = self.core.simulate(
            students, limits.seed_of(seed), limits.whole("replicate", replicate, 0)
        )
        return Responses(answers, np.ones(students), self.structure.items, self.structure.named)

    def diagnose(self, responses: Any, *, threads: int | None = None) -> Diagnosis:
        """What each student knows and is ready to learn. Answers and whole items may be missing."""
        if isinstance(responses, Mapping) and not any(map(np.iterable, responses.values())):
            responses = pd.DataFrame([responses])
        responses, structure = match(responses, self.structure, partial=True)
        found = self._undetermined()
        if structure.items != self.structure.items:  # The responses named them, by position.
            names = dict(zip(self.structure.items, structure.items, strict=True))
            found = found._replace(items=tuple(names[item] for item in found.items))
        return diagnose(structure, self.point, responses, limits.threads_of(threads), found)

    def _undetermined(self) -> Undetermined:
        return Undetermined()

    def adaptive_test(
        self, *, confidence: float = 0.9, max_items: int | None = None
    ) -> "AdaptiveTest":
        """A test for one student that ends once a state is as likely as `confidence`."""
        from knowstate.blim.adaptive import AdaptiveTest

        return AdaptiveTest(self, confidence=confidence, max_items=max_items)

    def simulate_adaptive(
        self,
        students: Any = 1000,
        *,
        confidence: float = 0.9,
        max_items: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> "AdaptiveSimulation":
        """Test a number of simulated students adaptively, or replay a table of real responses."""
        from knowstate.blim.adaptive import simulate

        return simulate(
            self.adaptive_test(confidence=confidence, max_items=max_items), students, seed, threads
        )

    def plot_states(self) -> "Figure":
        """The Hasse diagram of the states, shaded by probability."""
        return self.structure.plot_states(self.probability)

    def plot_rates(self) -> "Figure":
        from knowstate.plots.blim import plot_rates

        return plot_rates(self.items)

    def describe(self) -> Summary:
        facts = {"items": len(self.structure.items), "states": len(self.structure)}
        return Summary("Knowledge structure model", facts, tables={"Items": self.items})


def _per_item(name: str, given: Any, structure: Structure) -> Array:
    if isinstance(given, Mapping | pd.Series):
        given = dict(given)
        order = locate(given, structure.items, "item", name)
        if len(order) != len(structure.items):
            raise InputError(
                f"{name} lacks the item {listing(index_of(structure.items).delete(order))}"
            )
        given = np.array(list(given.values()), object)[order.argsort()]
    return _chances(name, given, len(structure.items))


def _chances(name: str, given: Any, count: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(given, float).squeeze(), count)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number or {count} of them") from None
    limits.number(name, float(values[((values >= 0) & (values <= 1)).argmin()]))
    return values
