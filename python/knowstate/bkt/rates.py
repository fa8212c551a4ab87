"""A tracing model's rates, and how a log's rows find theirs.

The rates fall into three parts, each of which may vary by a column of the log. A *cell* is a skill
or, for a part that varies, a skill and one class of that column.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.errors import InputError, listing
from knowstate.labels import Array, positions, text_of, texts
from knowstate.log import Log

RATES = ("initial", "learn", "guess", "slip", "forget")
PYBKT_NAMES = ("prior", "learns", "guesses", "slips", "forgets")
INITIAL, LEARN, GUESS, SLIP, FORGET = range(5)


class Part(NamedTuple):
    #: The option of `fit` that names its column, and the tracker's keyword for a class.
    option: str
    keyword: str
    rates: list[int]


PARTS = (
    Part("initial_by", "group", [INITIAL]),
    Part("guess_slip_by", "item", [GUESS, SLIP]),
    Part("learn_by", "resource", [LEARN, FORGET]),
)


class Classes(NamedTuple):
    """The cells of a part that varies."""

    column: str
    #: Per cell: its skill's position, and its class (None for rows that have none).
    skills: Array
    labels: Array

    @classmethod
    def of(cls, log: Log, column: str, option: str) -> tuple["Classes", Array]:
        """The cells that occur in a log, and each row's cell."""
        codes, labels = log.column(column, option).sorted()
        keys = log.skill.codes.astype(np.int64) * (len(labels) + 1) + (codes + 1)
        cell_of_row, cells = pd.factorize(keys, sort=True)
        skills, classes = np.divmod(cells, len(labels) + 1)
        names = np.array([None, *labels.tolist()], object)[classes]
        return cls(text_of(column), skills, names), cell_of_row.astype(np.uint32)

    def find(self, skills: Array, labels: Array) -> Array:
        """The cell of each skill and class, or -1."""
        known = pd.MultiIndex.from_arrays([self.skills, texts(self.labels)])
        return known.get_indexer(pd.MultiIndex.from_arrays([skills, texts(labels)]))


class Variant(NamedTuple):
    classes: Classes
    #: Cells x the part's rates.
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

    def of_skills(self, skills: Any) -> tuple[Array, Array]:
        """Each skill's position (-1 if unseen) and its row of rates."""
        places = positions(skills, self.skills)
        return places, np.vstack([self.values, self.fallback])[places]

    def apply(self, log: Log) -> "Application":
        places, by_skill = self.of_skills(log.skill.labels)
        cells, tables, unseen = [], [], {}
        if (places < 0).any():
            unseen["skill"] = (places < 0)[log.skill.codes]
        for part, variant in zip(PARTS, self.variants, strict=True):
            cell_of_row, rates = None, by_skill[:, part.rates]
            if variant:
                classes, cell_of_row = Classes.of(log, variant.classes.column, part.option)
                found = variant.classes.find(places[classes.skills], classes.labels)
                rates = np.where(
                    (found >= 0)[:, None], variant.values[found], rates[classes.skills]
                )
                unseen[part.keyword] = ((found < 0) & (places[classes.skills] >= 0))[cell_of_row]
            cells.append(cell_of_row)
            tables.append(np.ascontiguousarray(rates))
        counts = {kind: int(rows.sum()) for kind, rows in unseen.items() if rows.any()}
        return Application(log, cells, tables, counts)


class Application(NamedTuple):
    """A model's rates, laid out for one log."""

    log: Log
    cells: list[Array | None]
    tables: list[Array]
    #: The rows that fall back, by what the model lacks for them.
    unseen: dict[str, int]

    def chances(self) -> Array:
        """Rows x the chance of a wrong answer and of a right one, each exact near 0."""
        return self.trace(5)[0][:, [4, 1]]

    def trace(self, columns: int) -> tuple[Array, "_core.Traced"]:
        log = self.log
        out = np.empty((len(log), columns))
        traced = log.histories().trace((log.correct, self.cells), self.tables, out)
        if (row := traced["impossible"]) is not None:
            student, skill = (
                column.labels[column.codes[row]] for column in (log.student, log.skill)
            )
            raise InputError(
                f"{log.where(row)}: this answer of student {listing([student])} is impossible "
                "under the "
                f"rates of skill {listing([skill])}, as some are exactly 0 or 1; allow the rates "
                "some room"
            )
        return out, traced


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
