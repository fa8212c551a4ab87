"""Users' labels. They match by their text: 7 from a DataFrame is '7' from a file."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knowstate.errors import InputError, listing

Array = NDArray[Any]


def text_of(label: object) -> str:
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return "" if pd.isna(label) is True else str(label)


def texts(labels: Iterable[object]) -> list[str]:
    plain = labels.tolist() if isinstance(labels, pd.Index | np.ndarray) else labels
    return [str(label) if type(label) in (str, int) else text_of(label) for label in plain]


def index_of(labels: Iterable[object], name: str | None = None) -> pd.Index:
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def positions(wanted: Iterable[object], known: Iterable[object]) -> Array:
    """Where each wanted label stands among the known ones, or -1."""
    place = {text: position for position, text in enumerate(texts(known))}
    return np.array([place.get(text, -1) for text in texts(wanted)], dtype=np.intp)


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
                return cls(numbers, pd.RangeIndex(most + 1)).compact()
        try:
            codes, labels = pd.factorize(values)
        except TypeError as error:
            raise InputError(f"a cell holds something that cannot be a label: {error}") from None
        coded = cls(codes.astype(np.int32), pd.Index(np.asarray(labels), tupleize_cols=False))
        if coded.labels.dtype == object and coded.labels.inferred_type not in ("string", "empty"):
            return coded.rename(text_of)
        return coded.without([""]) if coded.labels.dtype.kind == "O" else coded

    def take(self, rows: Array | None) -> "Coded":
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

    def rename(self, change: Callable[[Any], str]) -> "Coded":
        """Labels that become the same are merged."""
        new = Coded.of(np.array([change(label) for label in self.labels.tolist()], object))
        return Coded(self.look_up(new.codes, -1), new.labels)

    def joined(self, other: "Coded", separator: str) -> "Coded":
        """Each row's two labels as one text."""
        kinds, pairs = pd.factorize((self.codes.astype(np.int64) + 1) << 32 | (other.codes + 1))
        ours, theirs = (np.array(["", *texts(each.labels)], object) for each in (self, other))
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
