"""Which parameters the data could ever determine.

The pattern probabilities are the state probabilities times an invertible noise matrix. Undoing that
matrix leaves a sparse Jacobian of the same rank, with a row per set of items: a state's probability
is a unit column, a guess moves probability from each state that lacks the item to that state with
the item, and a slip does the reverse. So the rank is exact, and no pattern is ever listed.
"""

from typing import Any, NamedTuple

import numpy as np

from knowstate.bitsets import BitSets
from knowstate.labels import Array
from knowstate.rules import LOWER, Rules
from knowstate.structure import Structure

#: The most entries of the Jacobian that are held at once.
ENTRIES = 4_000_000
#: The most parameters for which incomplete booklets are analysed together.
MOST_WITH_BOOKLETS = 2_500


class Identification(NamedTuple):
    #: The number of free parameters that the data can determine.
    rank: int
    #: Which rates (slip and guess x items) and which states' probabilities they cannot.
    rates: Array
    states: Array
    #: False if the structure is too large to account for the missing answers: `rank` may be less.
    exact: bool
    #: A change in the states' probabilities, in general position, that the rates can make up for.
    drift: Array


class Undetermined(NamedTuple):
    """The items and skills whose mastery differs between models that fit equally well."""

    items: tuple[Any, ...] = ()
    skills: tuple[Any, ...] = ()


def undetermined(structure: Structure, found: Identification) -> Undetermined:
    def moved(labels: tuple[Any, ...], holders: BitSets) -> tuple[Any, ...]:
        change = found.drift[found.states] @ holders.like(holders.words[found.states]).unpack()
        return tuple(labels[at] for at in np.flatnonzero(np.abs(change) > 1e-6))

    items, skills = moved(structure.items, structure.bits), structure.skills
    return Undetermined(items, moved(skills.names, skills.certain) if skills else ())


class _Jacobian:
    """At a random interior point. Sets of items are known by a sum of random numbers."""

    def __init__(self, states: BitSets, rules: Rules) -> None:
        random = np.random.default_rng(0)
        self.members = states.unpack()
        self.slots, table = rules.parameters()
        self.parameters = len(table)
        self.free = np.zeros(len(table), bool)
        self.free[self.slots[~rules.fixed]] = True
        self.keys = random.integers(2**64, size=states.universe, dtype=np.uint64)
        self.weights = random.uniform(0.5, 1.5, len(self.members))
        # Where fixed rates sum to 1 the noise cannot be undone: the item is as good as unseen.
        self.telling = ~rules.fixed.all(axis=0) | (
            np.abs(1 - rules.table[..., LOWER].sum(axis=0)) > 1e-12
        )
        rates = np.where(
            rules.fixed, rules.table[..., LOWER], random.uniform(0.05, 0.4, len(table))[self.slots]
        )
        self.spread = 1 / (1 - np.where(self.telling, rates.sum(axis=0), 0))

    def state_keys(self, items: Array) -> Array:
        return sum(
            (self.members[:, item] * self.keys[item] for item in items),
            np.zeros(len(self.members), np.uint64),
        )

    def moves(self, item: int, state_keys: Array) -> tuple[Array, Array, Array]:
        """Per state: the set that the item's noise moves it to, the rate's column, the amount."""
        holds = self.members[:, item]
        targets = np.where(holds, state_keys - self.keys[item], state_keys + self.keys[item])
        return (
            targets,
            self.slots[1 - holds, item].astype(np.intp),
            self.weights * self.spread[item],
        )


def _gram(entries: list[tuple[Array, Array, Array]], size: int) -> Array:
    from scipy.sparse import csr_array

    if not entries:
        return np.zeros((size, size))
    keys, columns, values = map(np.concatenate, zip(*entries, strict=True))
    distinct, rows = np.unique(keys, return_inverse=True)
    matrix = csr_array((values, (rows, columns)), shape=(len(distinct), size))
    return (matrix.T @ matrix).toarray()


def _null_space(gram: Array, free: Array) -> Array:
    """Columns that span the directions in which the free parameters change nothing."""
    gram = gram[np.ix_(free, free)]
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 1e-20, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    null = np.zeros((len(free), int((values < 1e-11).sum())))
    null[free] = vectors[:, values < 1e-11] * scale[:, None]
    return null / np.abs(null).max(axis=0, initial=1e-300)


def _is_moved(null: Array) -> Array:
    return np.abs(null).max(axis=1, initial=0) > 1e-6


def _one_booklet(jacobian: _Jacobian, items: Array) -> tuple[int, Array, Array]:
    """The states' own columns can undo any move between states, so only the other rows count."""
    keys = jacobian.state_keys(items)
    known, kinds, sharing = np.unique(keys, return_inverse=True, return_counts=True)

    def find(targets: Array) -> tuple[Array, Array]:
        places = np.searchsorted(known, targets) % len(known)
        return places, known[places] == targets

    gram = np.zeros((jacobian.parameters,) * 2)
    parts = -(-len(keys) * len(items) // ENTRIES)
    for part in range(parts):
        entries = []
        for item in items:
            moves = jacobian.moves(item, keys)
            chosen = np.flatnonzero(moves[0] % np.uint64(parts) == part)
            chosen = chosen[~find(moves[0][chosen])[1]]
            entries.append((moves[0][chosen], moves[1][chosen], moves[2][chosen]))
        gram += _gram(entries, jacobian.parameters)

    null = _null_space(gram, jacobian.free)
    direction = null @ np.random.default_rng(1).uniform(0.5, 1.5, null.shape[1])
    shift = np.zeros(len(known))
    for item in items:
        targets, columns, amounts = jacobian.moves(item, keys)
        places, is_state = find(targets)
        moved = amounts * direction[columns]
        shift += np.bincount(places, moved * is_state, len(known)) - np.bincount(
            kinds, moved, len(known)
        )
    rank = len(known) - 1 + int(jacobian.free.sum()) - null.shape[1]
    # States that these items cannot tell apart may also trade probability among themselves.
    trades = np.random.default_rng(2).normal(size=len(kinds))
    return rank, null, trades + ((shift - np.bincount(kinds, trades)) / sharing)[kinds]


def _many_booklets(jacobian: _Jacobian, booklets: Array) -> tuple[int, Array, Array]:
    states = len(jacobian.members)
    size = jacobian.parameters + states
    free = np.concatenate([jacobian.free, np.ones(states, bool)])
    gram, null = np.zeros((size, size)), np.zeros((size, 0))
    done, batch = 0, 16
    while done < len(booklets):
        for booklet in booklets[done : done + batch]:
            keys = jacobian.state_keys(np.flatnonzero(booklet))
            entries = [(keys, np.arange(jacobian.parameters, size), np.ones(states))]
            for item in np.flatnonzero(booklet).tolist():
                targets, columns, amounts = jacobian.moves(item, keys)
                entries += [(targets, columns, amounts), (keys, columns, -amounts)]
            gram += _gram(entries, size)
        before, null = null.shape[1], _null_space(gram, free)
        done, batch = done + batch, 2 * batch
        # Scattered blanks make thousands of booklets. Stop once twice as many add nothing.
        if not null.shape[1] or (done > 200 and null.shape[1] == before):
            break
    rank = int(free.sum()) - null.shape[1] - 1
    return (
        rank,
        null[: jacobian.parameters],
        null[jacobian.parameters :] @ np.random.default_rng(1).uniform(0.5, 1.5, null.shape[1]),
    )


def identify(states: BitSets, rules: Rules, booklets: Array) -> Identification:
    """`booklets` are the distinct sets of items that students answered."""
    jacobian = _Jacobian(states, rules)
    booklets = booklets & jacobian.telling
    seen = booklets.any(axis=0)
    is_whole = bool((booklets == seen).all(axis=1).any())
    is_small = jacobian.parameters + len(jacobian.members) <= MOST_WITH_BOOKLETS
    if is_whole or not is_small:
        rank, null, drift = _one_booklet(jacobian, np.flatnonzero(seen))
    else:
        shuffled = np.random.default_rng(0).permutation(booklets)
        largest_first = np.argsort(-shuffled.sum(axis=1), kind="stable")
        rank, null, drift = _many_booklets(jacobian, shuffled[largest_first])
    open_rates = _is_moved(null)[jacobian.slots]
    return Identification(rank, open_rates, np.abs(drift) > 1e-6, is_whole or is_small, drift)
