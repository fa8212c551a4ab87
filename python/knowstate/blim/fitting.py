"""Fitting a structure to responses."""

from typing import Any

import numpy as np

from knowstate import _core, limits
from knowstate.blim.diagnosis import diagnose
from knowstate.blim.fitted import METHODS, Fit, Setup
from knowstate.blim.identification import Undetermined
from knowstate.blim.matching import match
from knowstate.blim.model import RATES, Model
from knowstate.errors import InputError
from knowstate.options.reading import ResponseOptions
from knowstate.responses import Responses
from knowstate.rules import LOWER, PerLabel, PerRate, make_rules
from knowstate.search import (
    AGREEING,
    IMPOSSIBLE,
    ITERATIONS,
    MAX_ITERATIONS,
    STOP,
    STOP_REASONS,
    TOLERANCE,
    describe_options,
    make_search,
)
from knowstate.structure import Structure

STARTS = 32
SOLVERS = ("exact", "barrier")


def fit(
    responses: Any,
    structure: Any,
    *,
    max_slip: PerLabel = 1,
    max_guess: PerLabel = 1,
    monotone: bool = True,
    method: str = "ml",
    priors: PerRate = None,
    bounds: PerRate = None,
    fixed: PerRate = None,
    ties: PerRate = None,
    weight: str | None = None,
    solver: str = "exact",
    starts: int | None = None,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    threads: int | None = None,
) -> Fit:
    """Fit the BLIM or, with caps on the rates, the constrained BLIM.

    Args:
        responses, structure: Anything that `read_responses` and `read_structure` take.
        max_slip, max_guess: Caps, as one number or a mapping by item.
        monotone: Keep guess + slip <= 1 for every item.
        method: `ml`, or minimum discrepancy as `md` or `mdml`.
        priors, bounds, fixed: By rate, `(yes, no)` counts, `(lower, upper)`, or a value; each for
            all items or as a mapping by item. For example `fixed={"guess": {"a": 0.25}}`.
        ties: By rate, `"all"` or lists of items that share it: `{"slip": [["a", "b"]]}`.
        weight: The column of sampling weights, as for `read_responses`.
        solver: `exact` for the bounded M-step, or `barrier` for the log-barrier.
        starts: 32 for `ml` and 1 otherwise. The first is plain and the rest are drawn from `seed`.
        tolerance: Stop when less than this is left to gain in log-likelihood.
        threads: All cores by default. The result does not depend on it.
    """
    responses, structure = match(responses, structure, ResponseOptions(weight=weight))
    limits.one_of("method", method, METHODS)
    limits.one_of("solver", solver, SOLVERS)
    starts = (STARTS if method == "ml" else 1) if starts is None else starts
    search = make_search(monotone, starts, seed, tolerance, max_iterations)
    limits.within("numbers in one result", 2 * search.starts * len(structure), "; use fewer starts")
    constraints: dict[str, Any] = {
        "max_slip": max_slip,
        "max_guess": max_guess,
        "bounds": bounds,
        "fixed": fixed,
        "priors": priors,
        "ties": ties,
    }
    rules = make_rules(RATES, structure.items, "item", monotone=search.monotone, **constraints)
    if solver == "barrier" and (rules.table[..., LOWER] > 0)[~rules.fixed].any():
        raise InputError(
            "the barrier solver takes upper bounds only; use solver='exact' with lower ones"
        )
    options = describe_options(method=method, solver=solver, **constraints, **search._asdict())
    return fit_as(responses, structure, Setup(rules, search, method, solver, options), threads)


def fit_as(
    responses: Responses,
    structure: Structure,
    setup: Setup,
    threads: int | None,
    warm: Model | None = None,
) -> Fit:
    starts_with_an_answer = responses.answers[0].max() >= 0 and responses.counts[0] > 0
    if not starts_with_an_answer and not responses.students:
        raise InputError("the responses hold no answers")
    candidate = setup.candidate(structure)
    candidate = candidate.starting_from(warm) if warm else candidate
    found = _core.blim_fit(
        (responses.answers, responses.weighted_counts), candidate, limits.threads_of(threads)
    )
    point = candidate.untied(found["point"])
    climb = found["climb"]
    if climb[STOP] == IMPOSSIBLE:
        diagnose(structure, point, responses.take(responses.counts > 0), threads, Undetermined())
        raise InputError(
            "rates of exactly 0 or 1 keep some answers from their nearest states; allow the "
            "rates some room"
        )
    log_likelihood, g2, x2 = found["statistics"]
    return Fit(
        structure,
        point,
        responses,
        setup,
        evidence=found["counts"].sum(axis=1)[candidate.slots].reshape(2, -1),
        log_likelihood=log_likelihood,
        g2=max(g2, 0.0),
        x2=min(max(x2, 0.0), np.finfo(float).max.item()),
        iterations=int(climb[ITERATIONS]),
        stop_reason=STOP_REASONS[int(climb[STOP])],
        starts_agreeing=int(climb[AGREEING]),
    )
