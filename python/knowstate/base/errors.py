"""What goes wrong, and the words to say so."""

from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Option(NamedTuple):
    """An option that a message names, perhaps with a value. The command spells it as its flag."""

    name: str
    value: object = ...

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is ... else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """The data or an option cannot be used. The message names the place, the value and the fix.

    It is made of texts and `Option`s, end to end.
    """

    def worded(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.args)

    def __str__(self) -> str:
        return self.worded(str)


def doubt(problem: str, *readings: Option) -> InputError:
    """For a source with several plausible readings, which give different results."""
    first, *others = readings
    return InputError(
        f"{problem}; choose ", first, *(part for each in others for part in (" or ", each))
    )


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


def printable(value: object) -> str:
    """With escapes in place of what a terminal would obey or could not show."""
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)
    )


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    names = [str(value) for value in values[:most]]
    longest = 60 if len({name[:60] for name in names}) == len(names) else 300
    shown = ", ".join(repr(name[:longest] + "..." * (len(name) > longest)) for name in names)
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
