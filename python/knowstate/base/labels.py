"""Users' labels. They match by their text: 7 from a DataFrame is '7' from a file."""

import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knowstate import _core
from knowstate.base.errors import InputError, listing

Array = NDArray[Any]


#: Joins the skills of one answer.
JOINER = "~~"


def _written(label: object) -> str:
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    if isinstance(label, list | set | np.ndarray):
        return JOINER.join(texts(label))
    return "" if pd.isna(label) is True else str(label)


def texts(labels: Iterable[object]) -> list[str]:
    """The texts by which labels are matched: without spaces around, or the `.0` of a float."""
    plain = labels.tolist() if isinstance(labels, pd.Index | np.ndarray) else labels
    return _core.canonical(
        [str(label) if type(label) in (str, int) else _written(label) for label in plain]
    )


def text_of(label: object) -> str:
    return _core.canonical([label if type(label) is str else _written(label)])[0]


@lru_cache(4096, typed=True)
def key_of(name: Hashable) -> str:
    """A column's name without case, spacing, punctuation, or full marks as in `Q. 1 /2.00`."""
    return re.sub(r" /\d+[.,]\d+$|[\s_.()-]", "", text_of(name).casefold())


def natural(label: object) -> list[tuple[int, str]]:
    """A key that sorts the numbers within a text by their size."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", str(label))]


def listed(labels: Any) -> Iterable[object]:
    """One label, or several."""
    return [labels] if np.isscalar(labels) else labels


def index_of(labels: Iterable[object], name: str | None = None) -> pd.Index:
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def positions(wanted: Iterable[object], known: Iterable[object], *, loosely: bool = False) -> Array:
    """Where each wanted label stands among the known ones, or -1.

    `loosely`, a label that is not there also finds the one label that has its `key_of`.
    """
    wanted, known = texts(wanted), texts(known)
    place = {text: position for position, text in enumerate(known)}
    found = np.array([place.get(text, -1) for text in wanted], dtype=np.intp)
    if loosely and (found < 0).any():
        keys = (
            pd.Series(list(map(key_of, known)))
            .drop(found, errors="ignore")
            .drop_duplicates(keep=False)
        )
        place = dict(zip(keys, keys.index, strict=True))
        found[found < 0] = [place.pop(key_of(wanted[at]), -1) for at in np.flatnonzero(found < 0)]
    return found


def locate(wanted: Iterable[object], known: Iterable[object], noun: str, where: str) -> Array:
    wanted, known = list(wanted), list(known)
    found = positions(wanted, known)
    if (found < 0).any():
        unknown = listing(wanted[at] for at in np.flatnonzero(found < 0))
        raise InputError(f"{where} names the {noun} {unknown}, but there are only {listing(known)}")
    return found


def require_distinct(labels: Iterable[object], noun: str, where: str) -> None:
    names = texts(labels)
    if "" in names:
        raise InputError(f"{noun} number {names.index('') + 1} in {where} has no name")
    if len(set(names)) < len(names):
        repeated = pd.Index(names)[pd.Index(names).duplicated()].unique()
        raise InputError(f"{where} has the {noun} {listing(repeated)} more than once")


def letters(count: int) -> tuple[str, ...]:
    """a to z, then aa, ab and so on: the names of items in formats that have none."""

    def name(number: int) -> str:
        return (name(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)

    return tuple(map(name, range(count)))


class Coded(NamedTuple):
    """A column as its distinct labels and each row's place among them; -1 is an empty cell."""

    codes: Array
    labels: pd.Index

    @classmethod
    def of(cls, values: Any) -> "Coded":
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "iu" and len(values):
            numbers = np.asarray(values)
            least, most = int(numbers.min()), int(numbers.max())
            if 0 <= least <= most < 2 * len(values):  # Small ids need no hashing.
                return cls(numbers, pd.Index(np.arange(most + 1))).compact()
        try:
            codes, labels = pd.factorize(values)
        except TypeError:  # Lists cannot be hashed.
            codes, labels = pd.factorize(np.array(list(map(_written, values)), object))
        coded = cls(codes.astype(np.int32), pd.Index(np.asarray(labels), tupleize_cols=False))
        if coded.labels.dtype == object and coded.labels.inferred_type not in ("string", "empty"):
            return coded.rename(coded.cells())
        return coded.without([""]) if coded.labels.dtype.kind == "O" else coded

    def cells(self) -> list[str]:
        """The labels as text, just as they were written."""
        if self.labels.inferred_type == "string":
            return self.labels.tolist()
        return [label if type(label) is str else _written(label) for label in self.labels.tolist()]

    def canonical(self) -> "Coded":
        if self.labels.dtype.kind != "O":
            return self
        plain = _core.canonical(cells := self.cells())
        return self if plain == cells else self.rename(plain)

    def take(self, rows: Array | list[int] | None) -> "Coded":
        return self if rows is None else Coded(self.codes[rows], self.labels)

    def look_up(self, values: Array, empty: Any) -> Array:
        """Each row's entry in `values`, which has one per label."""
        return np.append(values, np.array([empty], values.dtype)).take(self.codes)

    def keep(self, places: Array) -> "Coded":
        """Only these labels, in this order; other rows become empty."""
        new_codes = np.full(len(self.labels), -1, np.int32)
        new_codes[places] = np.arange(len(places))
        return Coded(self.look_up(new_codes, -1), self.labels[places])

    def compact(self) -> "Coded":
        used = np.zeros(len(self.labels) + 1, bool)
        used[self.codes] = True
        if used[:-1].all():
            return Coded(self.codes.astype(np.int32), self.labels)
        return self.keep(np.flatnonzero(used[:-1]))

    def without(self, labels: Sequence[str]) -> "Coded":
        unwanted = np.isin(self.labels.to_numpy(object), np.array(labels, object))
        return self.keep(np.flatnonzero(~unwanted)) if unwanted.any() else self

    def rename(self, names: Iterable[str]) -> "Coded":
        """Labels that become the same are merged."""
        new = Coded.of(np.array(list(names), object))
        return Coded(self.look_up(new.codes, -1), new.labels)

    def joined(self, other: "Coded", separator: str) -> "Coded":
        """Each row's two labels as one text."""
        kinds, pairs = pd.factorize((self.codes.astype(np.int64) + 1) << 32 | (other.codes + 1))
        ours, theirs = (np.array(["", *each.cells()], object) for each in (self, other))
        return Coded.of(ours[pairs >> 32] + separator + theirs[pairs & 0xFFFFFFFF]).take(kinds)

    def sorted(self) -> "Coded":
        """With labels in order, numbers by size even as text, so that row order cannot matter."""
        names = texts(self.labels)
        sizes = [len(name) if name.isdecimal() else np.inf for name in names]
        order = np.array(sorted(range(len(names)), key=lambda at: (sizes[at], names[at])), np.intp)
        return self if (np.diff(order) > 0).all() else self.keep(order)

    def values(self) -> pd.Index:
        if (self.codes < 0).any():
            return self.labels.astype(object).take(self.codes, fill_value=np.nan)
        return self.labels.take(self.codes)
