"""Knowledge structures: building, deriving, drawing and saving them."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from knowstate import _core
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError
from knowstate.base.files import FilePath
from knowstate.base.labels import locate, texts
from knowstate.data.structures import building
from knowstate.data.structures.building import Pairs, States
from knowstate.data.structures.family import StateFamily
from knowstate.data.structures.skills import Skills, SkillTable
from knowstate.data.structures.writing import write_structure
from knowstate.options.reading import Source
from knowstate.output import saving, schema
from knowstate.output.plots import hasse
from knowstate.output.results import immutable
from knowstate.output.saving import Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Discrepancy(NamedTuple):
    mean: float
    sd: float


@immutable
class Structure(StateFamily, Saveable):
    """A family of knowledge states. `len(structure)` is the number of states."""

    def __init__(self, table: Source) -> None:
        """From a table of states x items, holding 0 and 1. A repeated state is kept once."""
        self.__setstate__(vars(self.of(building.from_table(table))))

    @classmethod
    def of(cls, built: States) -> Self:
        """From states that are known to differ."""
        items, words, named, skills, notes = built
        return cls._holding(
            items=items, bits=BitSets(len(items), words), named=named, skills=skills, notes=notes
        )

    @classmethod
    def from_prerequisites(cls, pairs: Pairs, items: Iterable[object] | None = None) -> "Structure":
        """All states that respect each (before, after). `items` may add unrelated ones."""
        return cls.of(building.from_prerequisites(pairs, items))

    @classmethod
    def from_clauses(
        cls,
        clauses: Mapping[Any, Iterable[Iterable[object]]],
        items: Iterable[object] | None = None,
    ) -> "Structure":
        """All states in which each item has every item of one of its clauses.

        `{"c": [["a"], ["b"]]}` says that c needs a or b. An item without clauses needs nothing.
        """
        return cls.of(building.from_clauses(clauses, items))

    @classmethod
    def from_basis(cls, basis: Source, items: Iterable[object] | None = None) -> "Structure":
        """All unions of some states, given as a 0/1 table or as a list of sets of items."""
        return cls.of(building.from_basis(basis, items))

    @classmethod
    def from_skills(cls, table: Source, prerequisites: Pairs = ()) -> "Structure":
        """The states that sets of skills give rise to.

        `table` has a column `item` and a 0/1 column per skill. An item needs every skill in its
        row; an item with several rows can be solved in several ways. `prerequisites` are
        (before, after) pairs of skills.
        """
        return cls.of(building.from_skills(table, prerequisites))

    @classmethod
    def random(cls, items: int | Iterable[object], states: int, *, seed: int = 0) -> "Structure":
        """The empty set, the full set, and other states drawn uniformly without repeats."""
        return cls.of(building.at_random(items, states, seed))

    def __eq__(self, other: object) -> bool:
        """The same items and states, in any order."""
        if not isinstance(other, Structure):
            return NotImplemented
        if len(self) != len(other) or set(texts(self.items)) != set(texts(other.items)):
            return False
        theirs = other.project(self.items)
        if self.graded or theirs.graded:
            return len(self.graded) == len(theirs.graded) and all(
                map(np.array_equal, self._skill_table()[1], theirs._skill_table()[1])
            )
        both = np.vstack([self.bits.words, theirs.bits.words])
        return len(_core.distinct_states(self.bits.like(both))) == len(self)

    def __hash__(self) -> int:
        return hash((frozenset(texts(self.items)), len(self)))

    def renamed(self, items: Iterable[object]) -> "Structure":
        """The same states with new names for the items, in order."""
        names = building.new_names(items, len(self.items))
        return self.of(States(names, self.bits.words, True, self.skills, self.notes))

    def with_rule(self, rule: str | Mapping[Any, str]) -> "Structure":
        """The structure of the same skill table under a rule for all items, or for some by name.

        An item needs all its skills under `dina`, and any of them under `dino`. Under `gdina` each
        set of them has its own chance; states are then profiles of skills, and hold the items for
        which they have all.
        """
        names, table = self._skill_table()
        built = States(self.items, self.bits.words, self.named, self.skills, self.notes)
        return self.of(building.under_rule(built, tuple(names.tolist()), table, rule))

    def closure(self) -> "Structure":
        """The smallest family that holds these states and all their unions."""
        return self.of(States(self.items, building.closure(self.bits), self.named))

    def project(self, items: Iterable[object]) -> "Structure":
        """The structure on fewer items: each state cut down to them."""
        places = locate(items, self.items, "item", "the projection")
        kept = building.from_members(
            [self.items[at] for at in places], self.bits.unpack()[:, places]
        )
        if self.graded:
            names, table = self._skill_table()
            built = kept._replace(named=self.named, notes=self.notes)
            return self.of(
                building.under_rule(built, tuple(names.tolist()), table.of_items(places), {})
            )
        skills = self.skills if len(kept.words) == len(self) else None
        if skills and skills.table:
            skills = skills._replace(table=skills.table.of_items(places))
        return self.of(States(kept.items, kept.words, self.named, skills, self.notes))

    def discrepancy(self, other: "Structure") -> Discrepancy:
        """The mean and SD, over these states, of the distance to the nearest state of `other`."""
        if not isinstance(other, Structure) or len(other.items) != len(self.items):
            raise InputError("a discrepancy needs two Structures on the same items")
        theirs = other.project(self.items) if self.named and other.named else other
        distances = _core.Prepared(
            self.bits.unpack().view(np.int8), np.ones((1, len(self)))
        ).distances(theirs.bits)
        return Discrepancy(float(distances.mean()), float(distances.std()))

    def write(self, path: FilePath, form: str = "table") -> None:
        """Write a `table` (CSV, TSV or Parquet), `pairs` of prerequisites, or a form of R's kstIO.

        Those are `matrix`, `kst`, `structure`, `space`, `basis` and `relation`; they hold no item
        names. A form that could not give this structure back is refused.
        """
        if self.graded:
            raise InputError(
                "a table of states cannot hold G-DINA; use save, or write skill_table()"
            )
        write_structure(self, path, form)

    def plot_states(self, probability: Iterable[float] | None = None) -> "Figure":
        """The Hasse diagram of the states, shaded by `probability` if that is given."""
        skills = self.skills
        if skills and len(_core.distinct_states(skills.certain)) == len(self):
            return hasse.plot_states(skills.certain, skills.names, probability, "skills")
        return hasse.plot_states(self.bits, self.items, probability, "items")

    def plot_prerequisites(self) -> "Figure":
        """The Hasse diagram of the implied prerequisites."""
        return hasse.plot_prerequisites(self.precedence, self.items)

    def _stored(self) -> schema.Structure:
        skills = None
        if self.skills:
            names, certain, possible, table = self.skills
            skills = schema.Skills(
                names=saving.labels(names),
                certain=saving.sets(certain.unpack()),
                possible=saving.sets(possible.unpack()),
            )
            if table:
                skills.table = schema.SkillTable(
                    ways=saving.sets(table.ways),
                    owners=table.owners.tolist(),
                    needs=saving.sets(table.needs),
                    rules=table.rules.tolist() if (table.rules != "dina").any() else [],
                )
        return schema.Structure(
            items=saving.labels(self.items),
            named=self.named,
            states=saving.sets(self.bits.unpack()),
            skills=skills,
            notes=list(self.notes),
        )

    @classmethod
    def _restored(cls, saved: schema.Structure) -> Self:
        # Labels are compared as written, since version 1 kept apart some that now match.
        saving.check(
            len(set(map(str, saved.items)) - {""}) == len(saved.items), "an item is repeated"
        )
        words = BitSets.pack(saving.members(saved.states, len(saved.items))).words
        skills = table = None
        if own := saved.skills:
            saving.check(
                len(own.certain) == len(own.possible) == len(words), "each state needs its skills"
            )
            members = partial(saving.members, universe=len(own.names))
            if own.table:
                table = SkillTable(
                    members(own.table.ways),
                    np.array(own.table.owners),
                    members(own.table.needs),
                    np.array(own.table.rules or ["dina"] * len(saved.items), object),
                )
                is_whole = len(table.ways) == len(table.owners) and table.owners.max() < len(
                    saved.items
                )
                saving.check(
                    is_whole
                    and len(table.needs) == len(own.names)
                    and len(table.rules) == len(saved.items),
                    "the skill table is incomplete",
                )
            skills = Skills(
                tuple(own.names),
                BitSets.pack(members(own.certain)),
                BitSets.pack(members(own.possible)),
                table,
            )
        found = cls.of(States(tuple(saved.items), words, saved.named, skills, tuple(saved.notes)))
        if found.graded:
            saving.check(
                found.with_rule({})._stored() == saved, "the states are not those of the table"
            )
        else:
            saving.check(
                len(_core.distinct_states(found.bits)) == len(words), "a state is repeated"
            )
        return found
