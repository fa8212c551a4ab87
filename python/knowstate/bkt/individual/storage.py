"""A fit of individual tracing in the saved format."""

from collections.abc import Iterable, Sized
from typing import Any

import msgspec
import numpy as np

from knowstate import _core
from knowstate.base.labels import index_of, texts
from knowstate.bkt.checks import Checks, Sizes
from knowstate.bkt.individual.estimate import Evidence, IndividualEstimate, typical_rates
from knowstate.bkt.individual.logits import Logits
from knowstate.bkt.rates import RATES
from knowstate.output import saving, schema

_RESULTS = "log_likelihood answers parameters iterations stop_reason joins_twins"


def store(fit: IndividualEstimate) -> schema.IndividualFit:
    sizes, checks, after_mastery, pairs = fit.evidence
    return schema.IndividualFit(
        skills=saving.labels(fit.rates.skills),
        items=saving.labels(fit.item_labels),
        features=[*_core.FEATURES, *fit.features],
        logits=schema.Logits(**saving.lists(fit.logits)),
        spreads=fit.spreads.tolist(),
        difficulty_errors=fit.difficulty_errors.tolist(),
        sizes=np.column_stack(sizes).tolist(),
        checks=schema.Checks(**saving.lists(checks)),
        after_mastery=after_mastery.tolist(),
        pairs=pairs.tolist(),
        options=list(fit.settings),
        notes=list(fit.notes),
        **fit._fields(_RESULTS),
    )


def restore(saved: schema.IndividualFit) -> dict[str, Any]:
    """The fields of an `IndividualEstimate`."""
    own, built_in = saved.logits, len(_core.FEATURES)
    checks = Checks(*map(np.array, msgspec.structs.astuple(saved.checks)))
    per_label: dict[str, Iterable[Sized]] = {
        "skill": (
            saved.skills,
            set(texts(saved.skills)),
            own.skills,
            saved.sizes,
            saved.after_mastery,
            *checks,
        ),
        "item": (saved.items, set(texts(saved.items)), own.items, saved.difficulty_errors),
        "feature": (saved.features, own.features, own.scales),
    }
    for noun, lists in per_label.items():
        saving.check(len(set(map(len, lists))) == 1, f"each {noun} needs its own entries")
    saving.check(
        saved.skills and saved.features[:built_in] == _core.FEATURES,
        "skills or features are missing",
    )
    pairs = np.array(saved.pairs, int).reshape(-1, 2)
    saving.check((pairs < (len(saved.skills), len(saved.items))).all(), "a pair is unknown")
    tables = (
        np.reshape(effects, (-1, len(RATES))) for effects in (own.features, own.skills, own.items)
    )
    features, skills, items = tables
    scales = np.array(own.scales).clip(-3e38, np.finfo(np.float32).max).astype(np.float32)
    logits = Logits(
        np.array(own.overall),
        np.array(own.ability),
        features,
        skills,
        items,
        scales,
        own.drift,
        own.max_guess,
        own.max_slip,
    )
    return {name: getattr(saved, name) for name in _RESULTS.split()} | {
        "rates": typical_rates(logits, index_of(saved.skills)),
        "notes": tuple(saved.notes),
        "logits": logits,
        "item_labels": index_of(saved.items),
        "features": tuple(saved.features[built_in:]),
        "spreads": np.array(saved.spreads),
        "difficulty_errors": np.array(saved.difficulty_errors),
        "rate_errors": checks.standard_errors,
        "settings": tuple(saved.options),
        "source": Evidence(
            Sizes(*np.array(saved.sizes).T), checks, np.array(saved.after_mastery), pairs
        ),
    }
