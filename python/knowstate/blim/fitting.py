"""Fitting a structure to responses."""

from typing import Any

from knowstate.base import limits
from knowstate.base.errors import InputError, Option
from knowstate.blim.candidate import Procedure
from knowstate.blim.matching import match
from knowstate.blim.model import Fit
from knowstate.blim.parameters import RATES
from knowstate.data.structures.structure import Structure
from knowstate.estimation.rules import make_rules
from knowstate.options.blim import FitOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import Search, settings_of
from knowstate.options.reading import ResponseOptions, Source

#: By distribution. Curves have few maxima, and each step costs more.
STARTS = {"free": 32, "higher-order": 8}


@takes(FitOptions)
def fit(responses: Source, structure: Source, options: FitOptions) -> Fit:
    """Fit the BLIM or, with caps on the rates, the constrained BLIM; to a skill table, any `rule`.

    The data are anything that `read_responses` and `read_structure` take. A cap, or a rate's
    setting, may be a mapping by item, as in `fixed={"guess": {"a": 0.25}}`.
    """
    answers, theory = match(responses, structure, ResponseOptions.of(options))

    def under(rule: Any) -> Fit:
        is_plain = rule is None or (theory.skills is None and str(rule).lower() == "dina")
        ruled = theory if is_plain else theory.with_rule(rule)
        return Fit.of(answers, ruled, procedure_for(ruled, options))

    if not (isinstance(options.rule, str) and options.rule == "auto"):
        return under(options.rule)
    return under(dict.fromkeys(theory.items, "dina") | dict(under("gdina").rule_tests["rule"]))


def procedure_for(structure: Structure, options: FitOptions) -> Procedure:
    search = Search.of(
        options,
        starts=options.starts or (STARTS[options.distribution] if options.method == "ml" else 1),
    )
    limits.within("numbers in one result", 2 * search.starts * len(structure), "; use fewer starts")
    if options.method != "ml" and (structure.graded or options.distribution != "free"):
        raise InputError("G-DINA and the higher-order distribution need ", Option("method", "ml"))
    if options.solver == "barrier" and options.distribution != "free":
        raise InputError("the higher-order distribution needs ", Option("solver", "exact"))
    rules = make_rules(RATES, structure.items, "item", options)
    if options.solver == "barrier" and (rules.lower > 0)[~rules.fixed].any():
        raise InputError(
            "the barrier solver takes upper bounds only; with lower ones, use ",
            Option("solver", "exact"),
        )
    return Procedure(
        rules,
        search,
        settings_of(options, starts=search.starts),
        options.method,
        options.solver,
        options.distribution,
    )
