"""A tracing model's rates, and how a log's rows find theirs.

The rates fall into three parts, each of which may vary by a column of the log. A *stratum* is a
skill or, for a part that varies, a skill and one class of that column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from knowstate.base.labels import Array, positions, text_of, texts
from knowstate.data.logs.log import Log

RATES = ("initial", "learn", "guess", "slip", "forget")
PYBKT_NAMES = ("prior", "learns", "guesses", "slips", "forgets")
INITIAL, LEARN, GUESS, SLIP, FORGET = range(5)


class Part(NamedTuple):
    #: The option of `fit` that names its column, and the tracker's keyword for a class.
    option: str
    keyword: str
    rates: list[int]

    @property
    def names(self) -> list[str]:
        return [RATES[rate] for rate in self.rates]


PARTS = (
    Part("initial_by", "group", [INITIAL]),
    Part("guess_slip_by", "item", [GUESS, SLIP]),
    Part("learn_by", "resource", [LEARN, FORGET]),
)
#: Per rate, the number of its part.
PART_OF = [
    next(at for at, part in enumerate(PARTS) if rate in part.rates) for rate in range(len(RATES))
]


class Classes(NamedTuple):
    """The strata of a part that varies."""

    column: str
    #: Per stratum: its skill's position, and its class (None for rows that have none).
    skills: Array
    labels: Array

    @classmethod
    def of(cls, log: Log, column: str, option: str) -> tuple["Classes", Array]:
        """The strata that occur in a log, and each row's stratum."""
        codes, labels = log.column(column, option).sorted()
        keys = log.skill.codes.astype(np.int64) * (len(labels) + 1) + (codes + 1)
        of_row, strata = pd.factorize(keys, sort=True)
        skills, classes = np.divmod(strata, len(labels) + 1)
        names = np.array([None, *labels.tolist()], object)[classes]
        return cls(text_of(column), skills, names), of_row.astype(np.uint32)

    def find(self, skills: Array, labels: Array) -> Array:
        """The stratum of each skill and class, or -1."""
        known = pd.MultiIndex.from_arrays([self.skills, texts(self.labels)])
        return known.get_indexer(pd.MultiIndex.from_arrays([skills, texts(labels)]))


class Strata(NamedTuple):
    """A log's strata, per part; None where they are its skills."""

    classes: list[Classes | None]
    of_row: list[Array | None]

    @classmethod
    def of(cls, log: Log, columns: Sequence[str | None]) -> "Strata":
        found = [
            (None, None) if column is None else Classes.of(log, column, part.option)
            for column, part in zip(columns, PARTS, strict=True)
        ]
        return cls([classes for classes, _ in found], [of_row for _, of_row in found])


class Variant(NamedTuple):
    classes: Classes
    #: Strata x the part's rates.
    values: Array


class ClassTables:
    """A table per part that varies, and None for the others."""

    def _class_table(self, number: int) -> pd.DataFrame | None:
        raise NotImplementedError

    @property
    def by_group(self) -> pd.DataFrame | None:
        """Initial per skill and class of `initial_by`."""
        return self._class_table(0)

    @property
    def by_item(self) -> pd.DataFrame | None:
        """Guess and slip per skill and class of `guess_slip_by`."""
        return self._class_table(1)

    @property
    def by_resource(self) -> pd.DataFrame | None:
        """Learn and forget per skill and class of `learn_by`."""
        return self._class_table(2)


class Rates(NamedTuple):
    skills: pd.Index
    #: Skills x `RATES`. Where a part varies, these serve the classes that the model lacks.
    values: Array
    #: Serves the skills that the model lacks.
    fallback: Array
    #: One per part.
    variants: tuple[Variant | None, ...] = (None, None, None)

    @property
    def columns(self) -> list[str | None]:
        return [variant.classes.column if variant else None for variant in self.variants]

    def of_strata(
        self, skills: pd.Index, classes: Sequence[Classes | None]
    ) -> tuple[list[Array], dict[str, Array]]:
        """Per part, strata x its rates; and which skills and classes the model lacks."""
        places = positions(skills, self.skills)
        by_skill = np.vstack([self.values, self.fallback])[places]
        tables, unseen = [], {"skill": places < 0}
        for part, own, variant in zip(PARTS, classes, self.variants, strict=True):
            rates = by_skill[own.skills if own else slice(None)][:, part.rates]
            if own and variant and own.column == variant.classes.column:
                found = variant.classes.find(places[own.skills], own.labels)
                rates[found >= 0] = variant.values[found[found >= 0]]
                unseen[part.keyword] = (found < 0) & (places[own.skills] >= 0)
            tables.append(rates)
        return tables, unseen


def by_rate(tables: Sequence[Array]) -> list[Array]:
    """From a table per part to a column per rate."""
    return [tables[part][:, PARTS[part].rates.index(rate)] for rate, part in enumerate(PART_OF)]


def practice_to_mastery(initial: Array, learn: Array, forget: Array, threshold: float) -> Array:
    """The practices until an average student knows the skill with this chance; inf if never."""
    change = learn + forget
    with np.errstate(all="ignore"):
        plateau = learn / change
        practices = np.log((plateau - threshold) / (plateau - initial)) / np.log1p(
            -np.minimum(change, 1)
        )
    reached = np.where(plateau > threshold, np.maximum(np.ceil(practices - 1e-9), 1), np.inf)
    reached = np.where(initial * (1 - forget) + (1 - initial) * learn >= threshold, 1, reached)
    return np.where(initial >= threshold, 0, reached)
