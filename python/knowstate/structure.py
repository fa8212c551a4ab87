"""Knowledge structures: which sets of items a student can have mastered."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core, limits
from knowstate.bitsets import BitSets
from knowstate.errors import InputError, counted, listing
from knowstate.labels import Array, index_of, locate, require_distinct, text_of, texts
from knowstate.results import Path, Result, Saveable, Summary, frozen, immutable
from knowstate.tables.sources import open_table
from knowstate.tables.table import Table, key_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pairs = Iterable[tuple[Any, Any]]
ITEM_COLUMNS = ("item", "items", "item_id", "question", "problem")
_NOT_ITEMS = {"statesize", "stateid", "state", "", "unnamed:0"}


class Skills(NamedTuple):
    """What the states of a structure that was built from skills say about those skills."""

    names: tuple[Any, ...]
    #: Per state, the skills that every student in it has, and those that some may have.
    certain: BitSets
    possible: BitSets


class Discrepancy(NamedTuple):
    mean: float
    sd: float


@immutable
class Structure(Result, Saveable):
    """A family of knowledge states. `len(structure)` is the number of states."""

    items: tuple[Any, ...]
    bits: BitSets
    #: False if the items had no names of their own, so that they may be matched by position.
    named: bool
    skills: Skills | None
    #: How the source was read.
    notes: tuple[str, ...]

    def __init__(self, table: Any) -> None:
        """From a table of states x items, holding 0 and 1. A repeated state is kept once."""
        cells = open_table(table)
        places = list(range(len(cells.names)))
        while len(places) > 1 and key_of(cells.names[places[0]]) in _NOT_ITEMS:
            del places[0]
        members = _read_membership(cells, places)
        items = [cells.names[place] for place in places]
        notes = (f"{cells.source} as a row per state", *cells.notes)
        self.__setstate__(
            vars(Structure.of_states(items, members, named=cells.has_header, notes=notes))
        )

    @classmethod
    def of_bits(
        cls,
        items: Iterable[Any],
        words: Array,
        *,
        named: bool = True,
        skills: Skills | None = None,
        notes: tuple[str, ...] = (),
    ) -> "Structure":
        """From packed states that are known to differ."""
        items = tuple(items)

        structure = cls.__new__(cls)
        bits = BitSets(len(items), words)
        structure.__setstate__(
            {"items": items, "bits": bits, "named": named, "skills": skills, "notes": notes}
        )
        return structure

    @classmethod
    def of_states(
        cls,
        items: Iterable[Any],
        members: Array,
        *,
        named: bool = True,
        notes: tuple[str, ...] = (),
    ) -> "Structure":
        """From a checked matrix of states x items."""
        items = _checked_items(items)
        limits.within("states", len(members))
        words = _core.distinct_states(BitSets.pack(members))
        if repeats := len(members) - len(words):
            notes += (f"left out {counted(repeats, 'repeated state')}",)
        return cls.of_bits(items, words, named=named, notes=notes)

    @classmethod
    def from_prerequisites(cls, pairs: Pairs, items: Iterable[Any] | None = None) -> "Structure":
        """All states that respect each (before, after). `items` may add unrelated ones."""
        rows = _checked_pairs(pairs)
        items = _checked_items(_mentioned(rows) if items is None else items)
        needs = _needs(rows, items, "item")
        return cls.of_bits(items, _build(_core.closure, needs))

    @classmethod
    def from_clauses(
        cls, clauses: Mapping[Any, Iterable[Iterable[Any]]], items: Iterable[Any] | None = None
    ) -> "Structure":
        """All states in which each item has every item of one of its clauses.

        `{"c": [["a"], ["b"]]}` says that c needs a or b. An item without clauses needs nothing.
        """
        if not isinstance(clauses, Mapping):
            raise InputError("clauses must map each item to a list of lists of items")
        listed = [
            (item, clause)
            for item, some in clauses.items()
            for clause in _sets(some, f"the clauses of {item!r}")
        ]
        mentioned = _mentioned([*([*clause, item] for item, clause in listed), clauses])
        items = _checked_items(mentioned if items is None else items)
        locate(mentioned, items, "item", "a clause")
        constrained = set(texts(item for item, _ in listed))
        listed += [(item, []) for item in items if text_of(item) not in constrained]
        owners = locate((item for item, _ in listed), items, "item", "a clause").astype(np.uint32)
        needs = _membership([clause for _, clause in listed], items, "a clause")
        return cls.of_bits(items, _build(_core.from_clauses, BitSets.pack(needs), owners))

    @classmethod
    def from_basis(cls, basis: Any, items: Iterable[Any] | None = None) -> "Structure":
        """All unions of some states, given as a 0/1 table or as a list of sets of items."""
        is_sets = isinstance(basis, list | tuple) and all(
            isinstance(state, set | frozenset)
            or (isinstance(state, list | tuple) and all(isinstance(item, str) for item in state))
            for state in basis
        )
        if not is_sets:
            given = cls(basis)
            return (given if items is None else given.renamed(items)).closure()
        items = _checked_items(sorted(_mentioned(basis), key=str) if items is None else items)
        return cls.of_bits(
            items, _build(_core.closure, BitSets.pack(_membership(basis, items, "the basis")))
        )

    @classmethod
    def from_skills(cls, table: Any, prerequisites: Pairs = ()) -> "Structure":
        """The states that sets of skills give rise to.

        `table` has a column `item` and a 0/1 column per skill. An item needs every skill in its
        row; an item with several rows can be solved in several ways. `prerequisites` are
        (before, after) pairs of skills.
        """
        cells = open_table(table)
        place = cells.find(*ITEM_COLUMNS, "", "Unnamed: 0") if cells.has_header else None
        places = [other for other in range(len(cells.names)) if other != place]
        skills = tuple(cells.names[other] for other in places)
        require_distinct(skills, "skill", cells.source)
        limits.within("skills in a skill table", len(skills))
        ways = _read_membership(
            cells, places, "; a column of item names must be called 'item'" * (place is None)
        )
        has_index = cells.index is not None and not isinstance(cells.index, pd.RangeIndex)
        if place is None:
            owners, items = pd.factorize(cells.index if has_index else np.arange(len(ways)))
        else:
            codes, labels = cells.coded(place)
            if (codes < 0).any():
                raise cells.refuse(int(codes.argmin()), place, "every row needs its item")
            owners, first_seen = pd.factorize(codes)
            items = labels[first_seen]
        items = _checked_items(items.tolist())

        needs = _needs(_checked_pairs(prerequisites), skills, "skill")
        circular = (needs.unpack() & needs.unpack().T).sum(axis=1) > 1
        if circular.any():
            raise InputError(
                f"the skills {listing(index_of(skills)[circular])} need each other; merge them "
                "into one"
            )
        states, certain, possible = _build(
            _core.from_skills, BitSets.pack(ways), owners.astype(np.uint32), len(items), needs
        )
        return cls.of_bits(
            items,
            states,
            named=place is not None or has_index,
            skills=Skills(skills, needs.like(certain), needs.like(possible)),
            notes=(f"{cells.source} as a table of {counted(len(skills), 'skill')}", *cells.notes),
        )

    @classmethod
    def random(cls, items: int | Iterable[Any], states: int, *, seed: int = 0) -> "Structure":
        """The empty set, the full set, and other states drawn uniformly without repeats."""
        names = _checked_items(
            items
            if isinstance(items, Iterable)
            else range(limits.whole("items", items, 1, limits.MOST["items"]))
        )
        states = limits.whole("states", states, 2, min(2 ** len(names), limits.MOST["states"]))
        limits.within("numbers in one result", states * len(names))
        random = np.random.default_rng(limits.seed_of(seed))
        bits = BitSets.pack(np.repeat([[False], [True]], len(names), axis=1))
        while len(bits.words) < states:
            drawn = BitSets.pack(random.integers(2, size=(states, len(names)), dtype=bool))
            bits = bits.like(_core.distinct_states(bits.like(np.vstack([bits.words, drawn.words]))))
        return cls.of_bits(names, bits.words[:states], named=isinstance(items, Iterable))

    def __len__(self) -> int:
        return len(self.bits.words)

    def __eq__(self, other: object) -> bool:
        """The same items and states, in any order."""
        if not isinstance(other, Structure):
            return NotImplemented
        if len(self) != len(other) or set(texts(self.items)) != set(texts(other.items)):
            return False
        both = np.vstack([self.bits.words, other.project(self.items).bits.words])
        return len(_core.distinct_states(self.bits.like(both))) == len(self)

    def __hash__(self) -> int:
        return hash((frozenset(texts(self.items)), len(self)))

    def renamed(self, items: Iterable[Any]) -> "Structure":
        """The same states with new names for the items, in order."""
        items = _checked_items(items)
        if len(items) != len(self.items):
            raise InputError(
                f"{len(items)} names were given for {counted(len(self.items), 'item')}"
            )
        return Structure.of_bits(items, self.bits.words, skills=self.skills, notes=self.notes)

    def _frame(self, words: Array) -> pd.DataFrame:
        return pd.DataFrame(
            self.bits.like(words).unpack().view(np.int8), columns=index_of(self.items)
        )

    def to_frame(self) -> pd.DataFrame:
        """States x items, holding 0 and 1."""
        return self._frame(self.bits.words).astype(int)

    def state_names(self, states: Array | slice = slice(None)) -> list[str]:
        """States as text, such as `{a, b}`."""
        items = np.array(texts(self.items), object)
        return [
            "{" + ", ".join(items[held]) + "}"
            for held in self.bits.like(self.bits.words[states]).unpack()
        ]

    def closure(self) -> "Structure":
        """The smallest family that holds these states and all their unions."""
        return Structure.of_bits(self.items, _build(_core.closure, self.bits), named=self.named)

    def project(self, items: Iterable[Any]) -> "Structure":
        """The structure on fewer items: each state cut down to them."""
        places = locate(items, self.items, "item", "the projection")
        kept = Structure.of_states(
            [self.items[place] for place in places], self.bits.unpack()[:, places]
        )
        skills = self.skills if len(kept) == len(self) else None
        return Structure.of_bits(kept.items, kept.bits.words, named=self.named, skills=skills)

    def basis(self) -> pd.DataFrame:
        """The states that are no union of others, as a 0/1 table."""
        return self._frame(_core.basis(self.bits))

    @cached_property
    def precedence(self) -> Array:
        """Items x items: whether every state that holds the column's item holds the row's."""
        return frozen(self.bits.like(_core.precedence(self.bits)).unpack().T)

    def prerequisites(self, *, direct: bool = False) -> list[tuple[Any, Any]]:
        """The implied (before, after) pairs; with `direct`, only those that no others imply."""
        before = self.precedence & ~np.eye(len(self.items), dtype=bool)
        if direct:
            strictly = (before & ~before.T).astype(np.float32)
            before = before & (strictly @ strictly == 0)
        return [(self.items[first], self.items[second]) for first, second in np.argwhere(before)]

    def equivalent_items(self) -> list[tuple[Any, ...]]:
        """Groups of items that always go together."""
        return _groups((self.precedence & self.precedence.T).argmax(axis=0), self.items)

    def indistinguishable_skills(self) -> list[tuple[Any, ...]]:
        """Groups of skills about which every state says the same."""
        if self.skills is None:
            return []
        evidence = np.packbits(
            np.vstack([self.skills.certain.unpack(), self.skills.possible.unpack()]), axis=0
        )
        return _groups(
            pd.factorize(np.array([column.tobytes() for column in evidence.T], object))[0],
            self.skills.names,
        )

    @cached_property
    def _fringes(self) -> Array:
        return _core.fringes(self.bits)

    @cached_property
    def next_steps(self) -> BitSets:
        """Per state, the items that the smallest states above it add.

        In a learning space this is the outer fringe, which elsewhere is often empty.
        """
        if self.is_learning_space:
            return self.bits.like(frozen(self._fringes & ~self.bits.words))
        return self.bits.like(frozen(_core.next_steps(self.bits)))

    def inner_fringe(self) -> pd.DataFrame:
        """States x items: the items that a state can lose and still be a state."""
        return self._frame(self._fringes & self.bits.words)

    def outer_fringe(self) -> pd.DataFrame:
        """States x items: the items that a state can gain and still be a state."""
        return self._frame(self._fringes & ~self.bits.words)

    def _graded(self, side: Array) -> list[Any]:
        blocked = np.bitwise_or.reduce(side & ~self._fringes, keepdims=True)
        return index_of(self.items)[~self.bits.like(blocked).unpack()[0]].tolist()

    def forward_graded(self) -> list[Any]:
        """The items that can be added to every state. Their guess is not identified."""
        return self._graded(~self.bits.words)

    def backward_graded(self) -> list[Any]:
        """The items that can be taken from every state. Their slip is not identified."""
        return self._graded(self.bits.words)

    @cached_property
    def is_space(self) -> bool:
        """Whether it holds the empty set, the full set and every union of states."""
        return _core.is_space(self.bits)

    @cached_property
    def is_well_graded(self) -> bool:
        """Whether any two states are joined by single-item steps, as many as they differ by."""
        return _core.is_well_graded(self.bits)

    @property
    def is_learning_space(self) -> bool:
        return self.is_space and self.is_well_graded

    def discrepancy(self, other: "Structure") -> Discrepancy:
        """The mean and SD, over these states, of the distance to the nearest state of `other`."""
        if not isinstance(other, Structure) or len(other.items) != len(self.items):
            raise InputError("a discrepancy needs two Structures on the same items")
        theirs = other.project(self.items) if self.named and other.named else other
        distances = _core.blim_distances(
            (self.bits.unpack().view(np.int8), np.ones(len(self))), theirs.bits
        )
        return Discrepancy(float(distances.mean()), float(distances.std()))

    def write(self, path: Path, form: str = "table") -> None:
        """Write a `table` (CSV, TSV or Parquet), `pairs` of prerequisites, or a form of R's kstIO.

        Those are `matrix`, `kst`, `structure`, `space`, `basis` and `relation`; they hold no item
        names. A form that could not give this structure back is refused.
        """
        from knowstate.files.structures import write_structure

        write_structure(self, path, form)

    def plot_states(self, probability: Iterable[float] | None = None) -> "Figure":
        """The Hasse diagram of the states, shaded by `probability` if that is given."""
        from knowstate.plots.hasse import plot_states

        return plot_states(self, probability)

    def plot_prerequisites(self) -> "Figure":
        """The Hasse diagram of the implied prerequisites."""
        from knowstate.plots.hasse import plot_prerequisites

        return plot_prerequisites(self)

    def properties(self) -> dict[str, Any]:
        return {
            "items": list(self.items),
            "states": len(self),
            "is_space": self.is_space,
            "is_well_graded": self.is_well_graded,
            "is_learning_space": self.is_learning_space,
            "direct_prerequisites": self.prerequisites(direct=True),
            "equivalent_items": self.equivalent_items(),
            "forward_graded": self.forward_graded(),
            "backward_graded": self.backward_graded(),
            "indistinguishable_skills": self.indistinguishable_skills(),
        }

    def describe(self) -> Summary:
        facts = {"items": f"{len(self.items):,}: {listing(self.items)}", "states": len(self)}
        return Summary(
            "Knowledge structure", facts, [f"Read {'; '.join(self.notes)}."] * bool(self.notes)
        )


def _read_membership(table: Table, places: list[int], hint: str = "") -> Array:
    limits.within("items", len(places))
    table.load(range(len(table.names)))
    members = table.answers(places, missing_ok=False, hint=hint) if places else np.empty(0)
    if not members.size:
        raise InputError(f"{table.source} has no rows or no columns")
    return members


def _build(builder: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return builder(*arguments, limits.MOST["states"])
    except OverflowError:
        raise InputError(
            f"this structure has more states than the limit of {limits.MOST['states']:,}; "
            "add prerequisites, merge skills, or split the items into smaller tests"
        ) from None


def _checked_items(items: Iterable[Any]) -> tuple[Any, ...]:
    items = tuple(items)
    if not items:
        raise InputError("a structure needs at least one item")
    limits.within("items", len(items))
    require_distinct(items, "item", "the structure")
    return items


def _sets(family: Any, what: str) -> list[list[Any]]:
    def is_collection(value: Any) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str)

    if not is_collection(family) or not all(map(is_collection, family := list(family))):
        raise InputError(f"{what} must be a list of lists of labels, not {family!r}")
    return [list(members) for members in family]


def _checked_pairs(pairs: Any) -> list[list[Any]]:
    rows = _sets(pairs.to_numpy() if isinstance(pairs, pd.DataFrame) else pairs, "prerequisites")
    for row in rows:
        if len(row) != 2:
            raise InputError(f"a prerequisite must be a (before, after) pair, not {row!r}")
    return rows


def _mentioned(family: Iterable[Iterable[Any]]) -> list[Any]:
    return list({text_of(label): label for members in family for label in members}.values())


def _membership(family: Iterable[Iterable[Any]], items: tuple[Any, ...], where: str) -> Array:
    sets = [list(members) for members in family]
    members = np.zeros((len(sets), len(items)), bool)
    rows = np.repeat(np.arange(len(sets)), [len(some) for some in sets])
    members[rows, locate((item for some in sets for item in some), items, "item", where)] = True
    return members


def _needs(pairs: list[list[Any]], labels: tuple[Any, ...], noun: str) -> BitSets:
    """Per label, itself and all that comes before it."""
    places = locate((label for pair in pairs for label in pair), labels, noun, "a prerequisite")
    direct = np.zeros((len(labels), len(labels)), bool)
    direct[places[1::2], places[::2]] = True
    return BitSets(len(labels), _core.transitive_closure(BitSets.pack(direct)))


def _groups(kinds: Array, labels: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    shared = np.flatnonzero(np.bincount(kinds) > 1)
    return [tuple(index_of(labels)[kinds == kind].tolist()) for kind in shared]
