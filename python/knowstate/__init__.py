"""Student models that people can believe.

`knowstate.blim` fits probabilistic knowledge structures to one test, and `knowstate.bkt` fits
knowledge tracing to logs of practice.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knowstate._core import VERSION as __version__
from knowstate.errors import InputError

if TYPE_CHECKING:
    from knowstate import bkt, blim
    from knowstate.files.logs import read_log
    from knowstate.files.responses import read_responses
    from knowstate.files.saved import load
    from knowstate.files.structures import read_structure
    from knowstate.log import Log
    from knowstate.responses import Responses
    from knowstate.rules import Prior
    from knowstate.structure import Structure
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
    "Log": "log",
    "Prior": "rules",
    "Responses": "responses",
    "Structure": "structure",
    "load": "files.saved",
    "read_log": "files.logs",
    "read_responses": "files.responses",
    "read_structure": "files.structures",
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
