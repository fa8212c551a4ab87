"""Opening a saved file: the one place that knows every kind."""

from collections.abc import Callable
from typing import Any

import msgspec

from knowstate import bkt, blim
from knowstate.base.errors import InputError
from knowstate.base.files import FilePath, read_bytes
from knowstate.data.structures.structure import Structure
from knowstate.output import schema

_KINDS: dict[type, Callable[[Any], Any]] = {
    schema.Structure: Structure._restored,
    schema.BlimModel: blim.Model._restored,
    schema.BlimFit: blim.Fit._restored,
    schema.AdaptiveTest: lambda saved: blim.AdaptiveTest._restored(saved, _restore(saved.model)),
    schema.BktModel: bkt.Model._restored,
    schema.BktFit: bkt.Fit._restored,
    schema.IndividualFit: bkt.IndividualFit._restored,
    schema.IndividualTracker: lambda saved: bkt.IndividualTracker._restored(
        saved, _restore(saved.model)
    ),
    schema.Tracker: lambda saved: bkt.Tracker._restored(saved, _restore(saved.model)),
}


def _restore(saved: schema.Saved) -> Any:
    return _KINDS[type(saved)](saved)


def load(path: FilePath) -> Any:
    """Open a structure, model, fit, tracker or adaptive test that `.save(path)` wrote."""
    text = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    try:
        version = msgspec.json.decode(text, type=schema.Envelope).version
        if 1 <= version <= schema.VERSION:
            return _restore(msgspec.json.decode(text, type=schema.File).content)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is no file that knowstate saved: {error}"
        ) from None
    advice = "; it comes from a newer knowstate, so upgrade" if version > schema.VERSION else ""
    raise InputError(
        f"{path} has format version {version}, and this knowstate reads versions 1 to "
        f"{schema.VERSION}{advice}"
    )
