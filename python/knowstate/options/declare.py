"""How an option is declared, and how a class of options becomes a function's keywords."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from knowstate.base import limits, threads

Keywords = ParamSpec("Keywords")
Given = TypeVar("Given", bound="Options")
First = TypeVar("First")
Second = TypeVar("Second")
Returned = TypeVar("Returned")


def option(
    default: Any,
    meaning: str,
    flag: Callable[[str], Any] | type | tuple[str, ...] | None = str,
    check: Callable[[str, Any], Any] | None = None,
    *,
    kw_only: bool = True,
) -> Any:
    """`flag` is what the command takes for it: a type, some choices, or None for no flag.

    `check` takes the name and a value, and returns the value or raises `InputError`.
    """
    if check is None and isinstance(flag, tuple):
        check = partial(limits.one_of, choices=flag)
    metadata = {"meaning": meaning, "flag": flag, "check": check}
    return field(default=default, metadata=metadata, kw_only=kw_only)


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
    """Offers a function's last parameter, an `Options`, as that class's own parameters.

    The whole call runs on the `threads` that they ask for.
    """

    def __init__(self, options: Callable[Keywords, Given]) -> None:
        self.options: Any = options

    @overload
    def __call__(self, function: Callable[[Given], Returned]) -> Callable[Keywords, Returned]: ...
    @overload
    def __call__(
        self, function: Callable[[First, Given], Returned]
    ) -> Callable[Concatenate[First, Keywords], Returned]: ...
    @overload
    def __call__(
        self, function: Callable[[First, Second, Given], Returned]
    ) -> Callable[Concatenate[First, Second, Keywords], Returned]: ...
    def __call__(self, function: Any) -> Any:
        signature = inspect.signature(function)
        *leading, _ = signature.parameters.values()
        keywords = inspect.signature(self.options).parameters

        @wraps(function)
        def public(*data: Any, **given: Any) -> Any:
            own = {name: given.pop(name) for name in given.keys() & keywords.keys()}
            options = self.options(*data[len(leading) :], **own)
            with threads.using(getattr(options, "threads", None)):
                return function(*data[: len(leading)], **given, options=options)

        vars(public)["__signature__"] = signature.replace(parameters=[*leading, *keywords.values()])
        lines = (f"    {each.name}: {each.metadata['meaning']}" for each in fields(self.options))
        public.__doc__ = "\n".join([f"{inspect.getdoc(function)}\n\nOptions:", *lines])
        return public
