"""Deciding between structures along a falling cap."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import Array
from knowstate.blim.bootstrap import replica_of
from knowstate.blim.comparison import Comparison
from knowstate.blim.fitting import procedure_for
from knowstate.blim.matching import match
from knowstate.blim.model import Fit
from knowstate.blim.parameters import RATES
from knowstate.blim.relaxation import is_refuted
from knowstate.blim.replicates import STATISTICS, Design, Experiment, refit
from knowstate.data.responses.reading import responses_to
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.reading import read_structure
from knowstate.data.structures.structure import Structure
from knowstate.estimation import parallel
from knowstate.estimation.rules import make_rules
from knowstate.options.blim import CompareOptions, FitOptions
from knowstate.options.declare import takes
from knowstate.options.reading import ResponseOptions, Source

#: Candidates this close share a win.
TIE = 1e-3


@takes(CompareOptions)
def compare(
    responses: Source, candidates: Mapping[Any, Source], options: CompareOptions
) -> Comparison:
    """Fit each named structure with all free rates capped at each of `bounds`, and rank them.

    The lowest `criterion` is best, under the lowest bound that the data do not refute. If they
    refute all, the fits without a bound decide.
    """
    answers, structures = _match_all(responses, candidates, ResponseOptions.of(options))
    if options.bootstrap != 0:
        parallel.replicates_of(options.bootstrap, STATISTICS * len(structures), "bootstrap")
    caps, plain = tuple(options.bounds), FitOptions.of(options, bounds=None)
    items = structures[0].items
    is_fixed = make_rules(RATES, items, "item", plain).fixed

    def capped(cap: float) -> FitOptions:
        slip, guess = (
            dict(zip(items, np.where(exempt, 1, cap), strict=True)) if exempt.any() else cap
            for exempt in is_fixed
        )
        return replace(plain, max_slip=slip, max_guess=guess)

    matched = [match(answers, structure) for structure in structures]
    tasks = [
        partial(Fit.of, own, structure, procedure_for(structure, capped(cap)))
        for cap in sorted({1.0, *caps}, reverse=True)
        for own, structure in matched
    ]
    fits, size = parallel.gather(tasks, options), len(structures)
    grid = [tuple(fits[first : first + size]) for first in range(0, len(fits), size)]
    refuted = _refuted(caps, grid[-len(caps) :], grid[0])
    caps = (1.0, *caps) if refuted == caps else caps
    comparison = Comparison(
        tuple(candidates), caps, options.criterion, tuple(grid[-len(caps) :]), refuted
    )
    return _with_bootstrap(comparison, options) if options.bootstrap else comparison


def _match_all(
    source: Source, candidates: Mapping[Any, Source], options: ResponseOptions
) -> tuple[Responses, list[Structure]]:
    """In one order of items, as students simulated from one candidate are fitted by the others."""
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "candidates must map a name to each structure, such as {'theory A': a, 'theory B': b}"
        )
    structures: list[Structure] = []
    for name, given in candidates.items():
        try:
            structure = read_structure(given)
            if not structures:
                source = responses_to(structure.items, source, options)
            structures.append(match(source, structure)[1])
        except InputError as error:
            raise InputError(f"candidate {name!r}: ", *error.args) from None
    first = structures[0]
    if any(len(each.items) != len(first.items) for each in structures):
        raise InputError("the candidates must all have the same items")
    return match(source, first)[0], [
        each.project(first.items) if each.named and first.named else each for each in structures
    ]


def _refuted(
    caps: tuple[float, ...], grid: list[tuple[Fit, ...]], uncapped: tuple[Fit, ...]
) -> tuple[float, ...]:
    """The first cap under which even the best candidate is far worse, and all below it.

    This goes by BIC, as a large candidate could otherwise keep any cap alive by absorbing noise.
    """
    free = min(each.bic for each in uncapped)
    for place, fits in enumerate(grid):
        best = min(fits, key=lambda each: each.bic)
        if is_refuted(best, best.bic - free):
            return caps[place:]
    return ()


def _with_bootstrap(comparison: Comparison, options: CompareOptions) -> Comparison:
    replicates = options.bootstrap
    size, statistic = len(comparison.names), "x2" if comparison.criterion == "x2" else "g2"
    designs = list(map(Design.of, comparison.fit().responses.by_group))
    shares: list[Array] = []
    not_converged = 0
    with parallel.progress_bar(
        replicates * size * len(comparison.bounds), options.progress
    ) as advance:
        for fits, scores in zip(comparison.grid, comparison._scores, strict=True):
            # On the same data, each criterion is G2 (or X2) plus a constant of the candidate.
            penalties = scores - [getattr(each, statistic) for each in fits]
            rivals = [replica_of(each, starts=1) for each in fits]
            for generator in fits:
                first = len(shares) * limits.MOST["replicates"]
                experiment = Experiment(
                    generator.candidate.layout, generator.generator[None], designs, rivals
                )
                refits = refit(experiment, range(first, first + replicates), options, advance)
                totals = getattr(refits, statistic) + penalties
                won = totals <= totals.min(axis=1, keepdims=True) + TIE
                shares.append((won / won.sum(axis=1, keepdims=True)).mean(axis=0))
                not_converged += int((~refits.converged).sum())
    return replace(
        comparison,
        shares=np.reshape(shares, (-1, size, size)),
        replicates=replicates,
        not_converged=not_converged,
    )
