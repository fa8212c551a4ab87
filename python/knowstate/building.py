"""Making the states of a structure from each way of describing one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core, limits
from knowstate.bitsets import BitSets
from knowstate.errors import InputError, counted, listing
from knowstate.labels import Array, index_of, locate, require_distinct, text_of, texts
from knowstate.tables.sources import open_table
from knowstate.tables.table import Table, key_of

Pairs = Iterable[tuple[Any, Any]]
ITEM_COLUMNS = ("item", "items", "item_id", "question", "problem")
_NOT_ITEMS = {"statesize", "stateid", "state", "", "unnamed:0"}


class Skills(NamedTuple):
    """What the states of a structure that was built from skills say about those skills."""

    names: tuple[Any, ...]
    #: Per state, the skills that every student in it has, and those that some may have.
    certain: BitSets
    possible: BitSets


class States(NamedTuple):
    items: tuple[Any, ...]
    words: Array
    named: bool = True
    skills: Skills | None = None
    notes: tuple[str, ...] = ()


def from_table(table: Any) -> States:
    cells = open_table(table)
    places = list(range(len(cells.names)))
    while len(places) > 1 and key_of(cells.names[places[0]]) in _NOT_ITEMS:
        del places[0]
    members = _read_membership(cells, places)
    items = [cells.names[place] for place in places]
    notes = (f"{cells.source} as a row per state", *cells.notes)
    return from_members(items, members, named=cells.has_header, notes=notes)


def from_members(
    items: Iterable[Any],
    members: Array,
    *,
    named: bool = True,
    notes: tuple[str, ...] = (),
) -> States:
    items = checked_items(items)
    limits.within("states", len(members))
    words = _core.distinct_states(BitSets.pack(members))
    if repeats := len(members) - len(words):
        notes += (f"left out {counted(repeats, 'repeated state')}",)
    return States(items, words, named=named, notes=notes)


def from_prerequisites(pairs: Pairs, items: Iterable[Any] | None) -> States:
    rows = _checked_pairs(pairs)
    items = checked_items(_mentioned(rows) if items is None else items)
    needs = _needs(rows, items, "item")
    return States(items, closure(needs))


def from_clauses(
    clauses: Mapping[Any, Iterable[Iterable[Any]]], items: Iterable[Any] | None
) -> States:
    if not isinstance(clauses, Mapping):
        raise InputError("clauses must map each item to a list of lists of items")
    listed = [
        (item, clause)
        for item, some in clauses.items()
        for clause in _sets(some, f"the clauses of {item!r}")
    ]
    mentioned = _mentioned([*([*clause, item] for item, clause in listed), clauses])
    items = checked_items(mentioned if items is None else items)
    locate(mentioned, items, "item", "a clause")
    constrained = set(texts(item for item, _ in listed))
    listed += [(item, []) for item in items if text_of(item) not in constrained]
    owners = locate((item for item, _ in listed), items, "item", "a clause").astype(np.uint32)
    needs = _membership([clause for _, clause in listed], items, "a clause")
    return States(items, _build(_core.from_clauses, BitSets.pack(needs), owners))


def from_basis(basis: Any, items: Iterable[Any] | None) -> States:
    is_sets = isinstance(basis, list | tuple) and all(
        isinstance(state, set | frozenset)
        or (isinstance(state, list | tuple) and all(isinstance(item, str) for item in state))
        for state in basis
    )
    if not is_sets:
        given = from_table(basis)
        words = closure(BitSets(len(given.items), given.words))
        if items is None:
            return given._replace(words=words)
        return States(new_names(items, len(given.items)), words)
    items = checked_items(sorted(_mentioned(basis), key=str) if items is None else items)
    return States(items, closure(BitSets.pack(_membership(basis, items, "the basis"))))


def from_skills(table: Any, prerequisites: Pairs) -> States:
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
    items = checked_items(items.tolist())

    needs = _needs(_checked_pairs(prerequisites), skills, "skill")
    circular = (needs.unpack() & needs.unpack().T).sum(axis=1) > 1
    if circular.any():
        raise InputError(
            f"the skills {listing(index_of(skills)[circular])} need each other; merge them into one"
        )
    states, certain, possible = _build(
        _core.from_skills, BitSets.pack(ways), owners.astype(np.uint32), len(items), needs
    )
    return States(
        items,
        states,
        named=place is not None or has_index,
        skills=Skills(skills, needs.like(certain), needs.like(possible)),
        notes=(f"{cells.source} as a table of {counted(len(skills), 'skill')}", *cells.notes),
    )


def at_random(items: int | Iterable[Any], states: int, seed: int) -> States:
    names = checked_items(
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
    return States(names, bits.words[:states], named=isinstance(items, Iterable))


def closure(states: BitSets) -> Array:
    return _build(_core.closure, states)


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
            "building this structure takes more states than the limit of "
            f"{limits.MOST['states']:,}; "
            "add prerequisites, merge skills, or split the items into smaller tests"
        ) from None


def checked_items(items: Iterable[Any]) -> tuple[Any, ...]:
    items = tuple(items)
    if not items:
        raise InputError("a structure needs at least one item")
    limits.within("items", len(items))
    require_distinct(items, "item", "the structure")
    return items


def new_names(items: Iterable[Any], count: int) -> tuple[Any, ...]:
    names = checked_items(items)
    if len(names) != count:
        raise InputError(f"{len(names)} names were given for {counted(count, 'item')}")
    return names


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
