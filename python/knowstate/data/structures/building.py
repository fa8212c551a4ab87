"""Making the states of a structure from each way of describing one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, counted, listing
from knowstate.base.labels import Array, Coded, index_of, locate, require_distinct, text_of, texts
from knowstate.data.structures.skills import MOST_GRADED_SKILLS, Skills, SkillTable
from knowstate.options.blim import RULES
from knowstate.options.reading import LabelOptions, Source
from knowstate.tables.answers import WORDS, read_members
from knowstate.tables.lists import in_one_case, split_cells
from knowstate.tables.sources import open_table
from knowstate.tables.table import UNNAMED, Table

Pairs = Iterable[tuple[Any, Any]]
ITEM_COLUMNS = ("item", "items", "item_id", "question", "problem")
SKILL_COLUMNS = ("skill", "skills", "skill_id", "kc", "kcs", "tags", "knowledge_code", "subject_id")
_NOT_ITEMS = {"statesize", "stateid", "state", "", "unnamed:0"}
PLAIN_LABELS = LabelOptions()


class States(NamedTuple):
    items: tuple[Any, ...]
    words: Array
    named: bool = True
    skills: Skills | None = None
    notes: tuple[str, ...] = ()


class LargeOrderError(InputError):
    """The prerequisites allow too many states to list, but can still be described."""

    #: Each item with all that it needs.
    needs: States

    def of(self, needs: States) -> "LargeOrderError":
        self.needs = needs
        return self


def item_columns(cells: Table) -> list[int]:
    """Of a table of states."""
    places = list(range(len(cells.names)))
    while len(places) > 1 and cells.keys[places[0]] in _NOT_ITEMS:
        del places[0]
    limits.within("items", len(places))
    return places


def from_table(table: Source, words: Mapping[str, int] = WORDS) -> States:
    cells = open_table(table)
    places = item_columns(cells)
    members = read_members(cells, places, words=words)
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
    rows = checked_pairs(pairs)
    items = checked_items(_mentioned(rows) if items is None else items)
    needs = _needs(rows, items, "item")
    try:
        return States(items, from_order(needs))
    except InputError as error:
        raise LargeOrderError(*error.args).of(States(items, needs.words)) from None


def from_order(needs: BitSets) -> Array:
    return _build(_core.from_order, needs)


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
        # kstIO marks an item with 2 in the basis states that are not minimal for it.
        given = from_table(basis, WORDS | {"2": 1})
        words = closure(BitSets(len(given.items), given.words))
        if items is None:
            return given._replace(words=words)
        return States(new_names(items, len(given.items)), words)
    items = checked_items(sorted(_mentioned(basis), key=str) if items is None else items)
    return States(items, closure(BitSets.pack(_membership(basis, items, "the basis"))))


def row_names(cells: Table) -> tuple[int | None, Coded | None]:
    """The column that names each row's item, and those names; None for mere row numbers."""
    place = cells.find(*ITEM_COLUMNS) if cells.has_header else None
    if place is not None:
        return place, cells.labels(place)
    if cells.names and cells.names[0] in UNNAMED:
        names = cells.labels(0)
        numbers = [str(row) for row in range(len(names.codes) + 1)]
        return 0, None if texts(names.labels) in (numbers[1:], numbers[:-1]) else names
    has_index = cells.index is not None and not isinstance(cells.index, pd.RangeIndex)
    return None, Coded.of(cells.index).canonical() if has_index else None


def _listed_skills(
    cells: Table, place: int, owners: Array, options: LabelOptions
) -> tuple[tuple[Any, ...], Array, Array]:
    """From a column of skills: their names, the ways, and each way's item.

    Where no cell lists several, an item's rows together are its one way.
    """
    listed, rows = split_cells(cells.labels(place), cells.source, options)
    codes, skills = in_one_case(listed, cells.source, options.ignore_case).sorted()
    limits.within("skills in a skill table", len(skills))
    if rows is None:
        rows, owners = owners, np.arange(owners.max(initial=0) + 1)
    ways = np.zeros((len(owners), len(skills) + 1), bool)
    ways[rows, codes] = True
    return tuple(skills.tolist()), ways[:, :-1], owners


def from_skills(
    table: Source, prerequisites: Pairs, options: LabelOptions = PLAIN_LABELS
) -> States:
    cells = open_table(table)
    cells.load(range(len(cells.names)))
    place, names = row_names(cells)
    if names is not None and (names.codes < 0).any():
        raise InputError(f"{cells.where(int(names.codes.argmin()))} needs its item")
    places = [other for other in range(len(cells.names)) if other != place]
    listed = cells.find(*SKILL_COLUMNS) if names else None
    if names and listed is not None and not set(texts(cells.labels(listed).labels)) <= {"0", "1"}:
        skills, ways, owners = _listed_skills(cells, listed, pd.factorize(names.codes)[0], options)
    else:
        skills = tuple(cells.names[other] for other in places)
        require_distinct(skills, "skill", cells.source)
        limits.within("skills in a skill table", len(skills))
        ways = read_members(
            cells, places, "" if names else "; a column of item names must be called 'item'"
        )
        owners = pd.factorize(names.codes)[0] if names else np.arange(len(ways))
    items = checked_items(
        names.labels[pd.unique(names.codes)].tolist() if names else range(len(ways))
    )

    pairs = checked_pairs(prerequisites)
    is_bare = not cells.has_header and bool(cells.notes)
    if is_bare and pairs and "0" not in texts(_mentioned(pairs)):
        raise InputError(
            f"{cells.source} does not name its skills, so the prerequisites may count them from 0 "
            "or from 1; give it a header"
        )
    needs = _needs(pairs, skills, "skill")
    circular = (needs.unpack() & needs.unpack().T).sum(axis=1) > 1
    if circular.any():
        raise InputError(
            f"the skills {listing(index_of(skills)[circular])} need each other; merge them into one"
        )
    states, found = _states_of(
        skills,
        SkillTable(ways.astype(bool), owners, needs.unpack(), np.full(len(items), "dina", object)),
    )
    return States(
        items,
        states,
        named=names is not None,
        skills=found,
        notes=(
            f"{cells.source} as a table of {counted(len(skills), 'skill')}"
            + ("" if cells.has_header else ", numbered from 0"),
            *cells.notes,
        ),
    )


def _states_of(names: tuple[Any, ...], table: SkillTable) -> tuple[Array, Skills]:
    items, needs = len(table.rules), BitSets.pack(table.needs)
    columns = items + len(table.shown)
    words, certain, possible = _build(_core.from_skills, *table.under_rules(), columns, needs)
    if columns > items:
        limits.within("numbers in one result", len(words) * items, "; use G-DINA for fewer items")
        words = BitSets.pack(BitSets(columns, words).unpack()[:, :items]).words
    return words, Skills(names, needs.like(certain), needs.like(possible), table)


def under_rule(built: States, names: tuple[Any, ...], table: SkillTable, rule: Any) -> States:
    rules = table.rules.copy()
    if isinstance(rule, Mapping | pd.Series):
        places = locate(rule.keys(), built.items, "item", "rule")
        rules[places] = [
            limits.one_of(f"the rule of {item!r}", str(own).lower(), RULES)
            for item, own in rule.items()
        ]
    else:
        rules[:] = limits.one_of("rule", str(rule).lower(), RULES)
    for item in np.flatnonzero((rules == "gdina") & (table.used.sum(axis=1) > MOST_GRADED_SKILLS)):
        raise InputError(
            f"item {listing([built.items[item]])} needs more than the {MOST_GRADED_SKILLS} skills "
            "that G-DINA can take; give it another rule"
        )
    words, skills = _states_of(names, table._replace(rules=rules))
    return built._replace(words=words, skills=skills)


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


def checked_pairs(pairs: Any) -> list[list[Any]]:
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
