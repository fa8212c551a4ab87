"""What every result shares: it cannot change, it pickles, and it explains itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import threads
from knowstate.base.files import FilePath
from knowstate.output.report import Appendix, write_report
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))(cls)


def frozen(value: T) -> T:
    """Makes every array in it read-only."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            frozen(part)
    return value


def lazy(build: Callable[[Any], T]) -> "cached_property[T]":
    """A property that is built once, read-only, on the threads that its result was made with."""

    @wraps(build)
    def built(self: Any) -> T:
        with threads.using(self._threads):
            return frozen(build(self))

    return cached_property(built)


def table(build: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """A lazy property whose DataFrame is handed out as a copy."""
    key, built = f"_{build.__qualname__}", lazy(build).func

    def copy(self: Any) -> pd.DataFrame:
        if key not in vars(self):
            vars(self)[key] = built(self)
        return vars(self)[key].copy()

    return property(copy, doc=build.__doc__)


class Result:
    """The base of the immutable dataclasses that the package returns."""

    def __post_init__(self) -> None:
        frozen(tuple(vars(self).values()))
        vars(self)["_threads"] = _core.threads()

    def __getstate__(self) -> dict[str, Any]:
        # What was cached can be computed again, and need not pickle.
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def describe(self) -> Summary:
        raise NotImplementedError

    def summary(self) -> str:
        """The result in words and tables, as `print` shows it."""
        return str(self.describe())

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.describe().to_html()

    def _fields(self, names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names.split()}

    @classmethod
    def _holding(cls, **state: Any) -> Self:
        """For a class whose constructor reads users' input."""
        result = cls.__new__(cls)
        result.__setstate__(state)
        return result


class Reportable(Result):
    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page: verdict, plots, tables and settings."""
        write_report(path, self.describe(), self._figures, self._settings(), self._appendix())

    def _appendix(self) -> Appendix:
        return Appendix()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        raise NotImplementedError

    def _figures(self) -> dict[str, "Figure"]:
        raise NotImplementedError

    def _settings(self) -> Mapping[str, str]:
        raise NotImplementedError
