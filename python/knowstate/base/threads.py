"""How many threads the core may use."""

from collections.abc import Iterator
from contextlib import contextmanager

from knowstate import _core


@contextmanager
def using(count: int | None) -> Iterator[None]:
    """For the calls that this Python thread makes meanwhile. None changes nothing."""
    before = _core.threads()
    _core.set_threads(count or before)
    try:
        yield
    finally:
        _core.set_threads(before)
