"""A structure's rates and its states' probabilities."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of, locate
from knowstate.data.structures.reading import read_structure
from knowstate.data.structures.structure import Structure
from knowstate.options.reading import Source
from knowstate.output import saving, schema
from knowstate.output.plots import blim as plots
from knowstate.output.results import Result, immutable, lazy, table
from knowstate.output.saving import Saveable
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RATES = ("slip", "guess")
#: One number for all, or a list, or a mapping by item.
PerItem: TypeAlias = float | Iterable[float] | Mapping[Any, float]


class Undetermined(NamedTuple):
    """The items and skills whose mastery differs between models that fit equally well."""

    items: tuple[Any, ...] = ()
    skills: tuple[Any, ...] = ()


@immutable
class Parameters(Result, Saveable):
    structure: Structure
    #: Every slip, then every guess, then the states' probabilities.
    point: Array

    def __init__(
        self, structure: Source, *, slip: PerItem, guess: PerItem, probability: Source = None
    ) -> None:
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

    @lazy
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

    def _undetermined(self) -> Undetermined:
        return Undetermined()

    def plot_states(self) -> "Figure":
        """The Hasse diagram of the states, shaded by probability."""
        return self.structure.plot_states(self.probability)

    def plot_rates(self) -> "Figure":
        return plots.plot_rates(self.items)

    def describe(self) -> Summary:
        facts = {"items": len(self.structure.items), "states": len(self.structure)}
        return Summary("Knowledge structure model", facts, tables={"Items": self.items})

    def _stored(self) -> Any:
        return schema.BlimModel(
            structure=self.structure._stored(),
            probability=self.probability.tolist(),
            **saving.named(RATES, self.rates),
        )

    @classmethod
    def _restored(cls, saved: Any) -> Self:
        slip, guess = saving.rows(
            {"slip": saved.slip, "guess": saved.guess}, RATES, len(saved.structure.items)
        )
        return cls(
            Structure._restored(saved.structure),
            slip=slip,
            guess=guess,
            probability=saved.probability,
        )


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
