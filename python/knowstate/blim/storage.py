"""A fit in the saved format."""

from dataclasses import replace
from typing import Any

import numpy as np

from knowstate.base.bitsets import from_strings, to_strings
from knowstate.base.labels import Coded, index_of
from knowstate.blim.candidate import Procedure
from knowstate.blim.estimate import Estimate
from knowstate.blim.parameters import RATES, Parameters, Population
from knowstate.data.responses.responses import Responses
from knowstate.output import saving, schema

_RESULTS = "log_likelihood g2 x2 iterations stop_reason starts_agreeing"


def store(fit: Estimate) -> schema.BlimFit:
    responses, weights = fit.responses, fit.responses.weights
    patterns, counts = responses.answers, responses.counts
    groups, model = responses.groups.codes if responses.groups else None, Parameters._stored(fit)
    if weights is None:
        parts = [each.booklets for each in responses.by_group]
        patterns, counts = (
            np.vstack([own.patterns for own in parts]),
            np.concatenate([own.counts for own in parts]),
        )
        groups = np.repeat(range(len(parts)), [len(own.counts) for own in parts])
    probabilities, curves, labels, column = fit.population
    if labels or curves is not None:
        model.population = schema.Population(
            column=column,
            groups=saving.labels(labels),
            probabilities=probabilities.tolist(),
            curves=None if curves is None else curves.tolist(),
        )
    return schema.BlimFit(
        model=model,
        groups=groups.tolist() if labels and groups is not None else None,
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


def _restore_population(saved: schema.Population, model: Parameters) -> Population:
    groups, probabilities = max(len(saved.groups), 1), np.array(saved.probabilities)
    curves = None if saved.curves is None else np.array(saved.curves)
    saving.check(
        probabilities.shape == (groups, len(model.structure))
        and np.allclose(probabilities.sum(axis=1), 1)
        and (
            curves is None or curves.shape == (groups, 2 * len(model.structure._skill_table()[0]))
        ),
        "each group needs its distribution",
    )
    return Population(probabilities, curves, tuple(saved.groups), saved.column)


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
    population = (
        _restore_population(saved.model.population, model)
        if saved.model.population
        else model.population
    )
    if population.groups:
        codes = np.array(saved.groups or [], np.int32)
        saving.check(
            len(codes) == len(counts) and set(codes) == set(range(len(population.groups))),
            "each pattern needs its group",
        )
        responses = replace(
            responses,
            groups=Coded(codes, index_of(population.groups)),
            group_column=population.column,
        )
    return model._fields("structure point") | {
        "population": population,
        "responses": responses,
        "setup": Procedure.restored(
            saved.rules,
            RATES,
            items,
            method=saved.method,
            solver=saved.solver,
            distribution="free" if population.curves is None else "higher-order",
        ),
        "evidence": saving.rows(saved.evidence, RATES, len(items)),
        **{name: getattr(saved, name) for name in _RESULTS.split()},
    }
