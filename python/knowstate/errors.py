"""What goes wrong, and the words to say so."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data or an option cannot be used. The message names the place, the value and the fix."""


class MissingExtraError(ImportError):
    """A feature needs a package that a plain install leaves out."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.split('.')[0]}, from knowstate's {extra} extra: "
            f'run  pip install ".[{extra}]"  in the knowstate source folder'
        ) from error


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
