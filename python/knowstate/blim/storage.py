"""A fit in the saved format."""

from typing import Any

import numpy as np

from knowstate.base.bitsets import from_strings, to_strings
from knowstate.blim.candidate import Procedure
from knowstate.blim.estimate import Estimate
from knowstate.blim.parameters import RATES, Parameters
from knowstate.data.responses.responses import Responses
from knowstate.output import saving, schema

_RESULTS = "log_likelihood g2 x2 iterations stop_reason starts_agreeing"


def store(fit: Estimate) -> schema.BlimFit:
    responses, weights = fit.responses, fit.responses.weights
    patterns, counts = responses.answers, responses.counts
    if weights is None:
        patterns, counts = responses.booklets.patterns, responses.booklets.counts
    return schema.BlimFit(
        model=Parameters._stored(fit),
        rules=fit.setup.stored(),
        method=fit.setup.method,  # type: ignore[arg-type]
        solver=fit.setup.solver,  # type: ignore[arg-type]
        patterns=to_strings(patterns).tolist(),
        counts=counts.tolist(),
        weights=None if weights is None else weights.tolist(),
        notes=list(responses.notes),
        dropped=responses.dropped,
        evidence=saving.named(RATES, fit.evidence),
        **fit._fields(_RESULTS),
    )


def restore(saved: schema.BlimFit) -> dict[str, Any]:
    """The fields of an `Estimate`."""
    model = Parameters._restored(saved.model)
    items, counts = model.structure.items, np.array(saved.counts)
    weights = None if saved.weights is None else np.array(saved.weights)
    saving.check(
        len(saved.patterns) == len(counts) == len(counts if weights is None else weights),
        "each pattern needs its count",
    )
    answers, left_out = from_strings(saved.patterns, len(items)), tuple(saved.dropped.items())
    responses = Responses(
        answers, counts, items, model.structure.named, None, tuple(saved.notes), left_out, weights
    )
    saving.check(responses.students, "the fit has no students")
    return model._fields("structure point") | {
        "responses": responses,
        "setup": Procedure.restored(
            saved.rules, RATES, items, method=saved.method, solver=saved.solver
        ),
        "evidence": saving.rows(saved.evidence, RATES, len(items)),
        **{name: getattr(saved, name) for name in _RESULTS.split()},
    }
