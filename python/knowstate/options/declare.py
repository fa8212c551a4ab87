"""How an option is declared, and how a class of options becomes a function's keywords."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from knowstate import limits

Keywords = ParamSpec("Keywords")
Given = TypeVar("Given", bound="Options")
First = TypeVar("First")
Second = TypeVar("Second")
Returned = TypeVar("Returned")


def option(
    default: Any,
    meaning: str,
    flag: type | tuple[str, ...] | None = str,
    check: Callable[[str, Any], Any] | None = None,
) -> Any:
    """`flag` is what the command takes for it: a type, some choices, or None for no flag.

    `check` takes the name and a value, and returns the value or raises `InputError`.
    """
    if check is None and isinstance(flag, tuple):
        check = lambda name, value: limits.one_of(name, value, flag)  # noqa: E731
    return field(default=default, metadata={"meaning": meaning, "flag": flag, "check": check})


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for each in fields(self):
            value, check = getattr(self, each.name), each.metadata["check"]
            if check and value is not each.default:
                object.__setattr__(self, each.name, check(each.name, value))

    @classmethod
    def of(cls, other: "Options", **more: Any) -> Self:
        """With the values that `other` has for these options."""
        own = {each.name for each in fields(cls)}
        return cls(**{name: value for name, value in vars(other).items() if name in own} | more)


class takes(Generic[Keywords, Given]):
    """Offers a function's last parameter, an `Options`, as that class's keywords."""

    def __init__(self, options: Callable[Keywords, Given]) -> None:
        self.options: Any = options

    @overload
    def __call__(
        self, function: Callable[[First, Given], Returned]
    ) -> Callable[Concatenate[First, Keywords], Returned]: ...
    @overload
    def __call__(
        self, function: Callable[[First, Second, Given], Returned]
    ) -> Callable[Concatenate[First, Second, Keywords], Returned]: ...
    def __call__(self, function: Any) -> Any:
        signature, keywords = (
            inspect.signature(function),
            inspect.signature(self.options).parameters,
        )

        @wraps(function)
        def public(*data: Any, **given: Any) -> Any:
            own = {name: given.pop(name) for name in given.keys() & keywords.keys()}
            return function(*data, **given, options=self.options(**own))

        parameters = [*list(signature.parameters.values())[:-1], *keywords.values()]
        vars(public)["__signature__"] = signature.replace(parameters=parameters)
        lines = (f"{each.name}: {each.metadata['meaning']}" for each in fields(self.options))
        public.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n" + textwrap.indent(
            "\n".join(lines), "    "
        )
        return public
