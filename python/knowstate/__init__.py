"""Student models that people can believe.

`knowstate.blim` fits probabilistic knowledge structures to one test, and `knowstate.bkt` fits
knowledge tracing to logs of practice.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knowstate._core import VERSION as __version__
from knowstate.base.errors import InputError

if TYPE_CHECKING:
    from knowstate import bkt, blim
    from knowstate.data.logs.log import Log
    from knowstate.data.logs.reading import read_log
    from knowstate.data.responses.reading import read_responses
    from knowstate.data.responses.responses import Responses
    from knowstate.data.structures.order import outline_after as outline_after
    from knowstate.data.structures.reading import read_structure
    from knowstate.data.structures.structure import Structure
    from knowstate.estimation.rules import Prior
    from knowstate.loading import load
    from knowstate.tables.write import write_table

__all__ = [
    "InputError",
    "Log",
    "Prior",
    "Responses",
    "Structure",
    "__version__",
    "bkt",
    "blim",
    "load",
    "read_log",
    "read_responses",
    "read_structure",
    "write_table",
]

_HOMES = {
    "Log": "data.logs.log",
    "Prior": "estimation.rules",
    "Responses": "data.responses.responses",
    "Structure": "data.structures.structure",
    "load": "loading",
    "outline_after": "data.structures.order",
    "read_log": "data.logs.reading",
    "read_responses": "data.responses.reading",
    "read_structure": "data.structures.reading",
    "write_table": "tables.write",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `import knowstate` and `knowstate --help` clear of pandas.
    if name in ("bkt", "blim"):
        return import_module(f"knowstate.{name}")
    if name in _HOMES:
        return getattr(import_module(f"knowstate.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'knowstate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
