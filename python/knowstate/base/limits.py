"""The stated limits, and the checks of plain options."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from knowstate.base.errors import InputError, listing

MOST = {
    "items": 5_000,
    "items in a search": 200,
    "states": 1_000_000,
    "skills in a skill table": 1_000,
    "skills": 1_000_000,
    "rows": 1_000_000_000,
    "students to simulate": 100_000_000,
    "rows of practice to simulate": 50_000_000,
    "groups": 200,
    "starts": 10_000,
    "replicates": 1_000_000,
    "numbers in one result": 500_000_000,
}


def within(what: str, count: float, way_out: str = "") -> None:
    if count > MOST[what]:
        raise InputError(f"{count:,.0f} {what} is past the limit of {MOST[what]:,}{way_out}")


def whole(name: str, value: Any, least: int = 1, most: int = 10**9) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise InputError(f"{name} is {int(value):,}; the limits are {least:,} and {most:,}")
    return int(value)


def number(name: str, value: Any, least: float = 0, most: float = 1) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {listing(choices)}")
    return value


def seed_of(seed: Any) -> int:
    return whole("seed", seed, 0, 2**64 - 1)
