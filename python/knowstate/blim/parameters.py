"""A structure's rates and its states' probabilities."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of, locate, texts
from knowstate.blim.candidate import Layout, recipe_of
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
#: Past so many states x skills, an undecided skill simply counts half.
MOST_COUNTED = 500_000
#: One number for all, or a list, or a mapping by item.
PerItem: TypeAlias = float | Iterable[float] | Mapping[Any, float]


class Undetermined(NamedTuple):
    """The items and skills whose mastery differs between models that fit equally well."""

    items: tuple[Any, ...] = ()
    skills: tuple[Any, ...] = ()


class Population(NamedTuple):
    """How the students are spread over the states, in one group or several."""

    #: Groups x states; and under a higher-order distribution, groups x slopes and intercepts.
    probabilities: Array
    curves: Array | None = None
    groups: tuple[Any, ...] = ()
    column: str | None = None


@immutable
class Parameters(Result, Saveable):
    structure: Structure
    #: Every slip, every guess, any partial chances, then the probabilities among all students.
    point: Array
    population: Population

    def __init__(
        self,
        structure: Source,
        *,
        slip: PerItem,
        guess: PerItem,
        probability: Source = None,
        partial: Iterable[float] | None = None,
    ) -> None:
        """`slip` and `guess` are each a number, a list, or a mapping by item.

        `probability` has one entry per state; by default the states are equally likely. Under
        G-DINA, `partial` has the chances with some of an item's skills, in the order of `chances`;
        by default each skill adds as much.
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
        (slips, guesses), partials = rates, Layout.of(structure).partials()
        if partials and partial is None:
            needed = structure._skill_table()[1].used.sum(axis=1)
            partial = [
                guesses[at] + (1 - slips[at] - guesses[at]) * held.bit_count() / needed[at]
                for at, held in partials
            ]
        elif not partials and partial is not None:
            raise InputError("partial chances need a structure with the rule gdina")
        point = np.concatenate(
            [*rates, _chances("partial", partial, len(partials)) if partials else [], weights]
        )
        self.__setstate__(
            {"structure": structure, "point": point, "population": Population(weights[None])}
        )

    @property
    def rates(self) -> Array:
        """Slip and guess x items."""
        return self.point[: 2 * len(self.structure.items)].reshape(2, -1)

    @property
    def probability(self) -> Array:
        return self.point[-len(self.structure) :]

    @property
    def all_rates(self) -> Array:
        """With the partial chances."""
        return self.point[: -len(self.structure)]

    @property
    def generator(self) -> Array:
        """What replicates are simulated from."""
        return np.append(self.all_rates, self.population.probabilities)

    @lazy
    def skills_in_states(self) -> list[Array]:
        """Per group, states x skills: the share of the state's students who have the skill.

        Where nothing tells, the sets of skills that give one state are taken to be equally common.
        """
        skills, curves = self.structure._skills(), self.population.curves
        limits.within(
            "numbers in one result",
            len(self.structure) * len(skills.names) * len(self.population.probabilities),
        )
        is_large = curves is None and len(self.structure) * len(skills.names) > MOST_COUNTED
        if (
            is_large
            or skills.table is None
            or np.array_equal(skills.certain.words, skills.possible.words)
        ):
            even = (skills.certain.unpack().astype(float) + skills.possible.unpack()) / 2
        elif curves is None:
            even = _core.skills_in_states(recipe_of(self.structure), None).T
        else:
            return [_core.skills_in_states(recipe_of(self.structure), own).T for own in curves]
        return [even] * len(self.population.probabilities)

    @table
    def chances(self) -> pd.DataFrame:
        """Per item, and set of its skills that has a chance of its own: that chance of a right
        answer.
        """
        (slips, guesses), structure = self.rates, self.structure
        names, skill_table = structure._skill_table()
        labels, used = np.array(texts(names), object), skill_table.used
        partials = [
            (
                at,
                ", ".join(name for bit, name in enumerate(labels[used[at]]) if held >> bit & 1),
                chance,
            )
            for (at, held), chance in zip(
                Layout.of(structure).partials(), self.all_rates[self.rates.size :], strict=True
            )
        ]
        ends = {"dina": ("not all", "all"), "dino": ("none", "any"), "gdina": ("none", "all")}
        lows, highs = (
            [(at, ends[rule][side], own[at]) for at, rule in enumerate(skill_table.rules)]
            for side, own in enumerate((guesses, 1 - slips))
        )
        frame = pd.DataFrame(
            lows + partials + highs, columns=["item", "skills", "p_correct"]
        ).sort_values("item", kind="stable")
        return frame.assign(item=index_of(structure.items)[frame["item"]]).set_index(
            ["item", "skills"]
        )

    @lazy
    def core(self) -> _core.Blim:
        return _core.Blim(Layout.of(self.structure), self.point)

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
        return self.states.iloc[order].assign(**names_of(self.structure, order))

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
            partial=self.all_rates[self.rates.size :].tolist(),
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
            partial=saved.partial or None,
        )


def names_of(structure: Structure, states: Array) -> dict[str, list[str]]:
    skills = {"skills": structure.profile_names(states)} if structure.skills else {}
    return skills | {"items": structure.state_names(states)}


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
