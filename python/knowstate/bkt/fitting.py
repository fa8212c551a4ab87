"""Fitting knowledge tracing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knowstate import _core
from knowstate.base.errors import InputError, Option
from knowstate.base.labels import Array
from knowstate.bkt.checks import Checks
from knowstate.bkt.estimate import Climbs, Procedure
from knowstate.bkt.evaluation import evaluate
from knowstate.bkt.model import Fit
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.prediction import Application
from knowstate.bkt.priors import BY_NAME, FEWEST_SKILLS, design_of, read_covariates
from knowstate.bkt.problem import Problem
from knowstate.bkt.rates import PARTS, RATES, Rates, Variant
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.estimation.rules import Rules, make_rules
from knowstate.options.bkt import FitOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import Constraints, Search, settings_of
from knowstate.options.reading import Source
from knowstate.output.summary import reading_notes
from knowstate.tables.answers import NO_ANSWER

STARTS, MORE_STARTS = 8, 16


@takes(FitOptions)
def fit(log: Source, options: FitOptions) -> Fit:
    """Fit initial, learn, guess and slip to every skill of anything that `read_log` takes.

    A cap, or a rate's setting, may be a mapping by skill. Classes are told apart within each skill.
    """
    return fit_log(read_log(log), options)


def fit_log(log: Log, options: FitOptions, *, is_fold: bool = False) -> Fit:
    """A fold may lack some of the skills that the options name."""
    warm, search = options.warm_start, Search.of(options, starts=options.starts or STARTS)
    if warm is not None and not isinstance(warm, Parameters):
        raise InputError(f"warm_start must be a tracing fit or model, not {type(warm).__name__}")
    if (log.correct == NO_ANSWER).all():
        raise InputError("the log holds no answers")
    rules, is_learned = rules_for(log, options, is_fold), options.priors == "learned"
    problem, design = Problem(log, rules, _columns(log, options)), None
    if is_learned and len(log.skill.labels) >= FEWEST_SKILLS:
        covariates = (
            None
            if options.covariates is None
            else read_covariates(options.covariates, log.skill.labels)
        )
        design = design_of(problem.sizes.answers, covariates)
    elif options.covariates is not None and not is_fold:
        raise InputError(
            f"covariates only inform learned priors, and need {FEWEST_SKILLS} skills or more"
        )
    shrinkage = 0 if options.shrinkage is None and not _priors(options) else options.shrinkage
    task = problem.learn(rules, search, design, shrinkage, warm.rates if warm else None)
    task = task._replace(more_starts=0 if options.starts else MORE_STARTS)
    settings = settings_of(
        options,
        warm_start="an earlier model" if warm else None,
        covariates=None if options.covariates is None else "given",
    )
    setup = Procedure(task.rules, search, settings, np.array(task.strengths), is_learned)
    return _checked(problem, setup, problem.fit(task, options))


def _priors(options: FitOptions) -> Any:
    return BY_NAME[options.priors] if isinstance(options.priors, str) else options.priors


def rules_for(log: Log, options: FitOptions, is_fold: bool = False) -> Rules:
    priors, names = _priors(options), RATES if options.forgetting else RATES[:-1]
    if not options.forgetting:
        if isinstance(priors, Mapping):
            priors = {rate: prior for rate, prior in priors.items() if rate != "forget"}
        for name in ("bounds", "fixed", "ties"):
            if isinstance(setting := getattr(options, name), Mapping) and "forget" in setting:
                raise InputError(f"{name} names 'forget', which needs ", Option("forgetting", True))
    constraints = Constraints.of(options, priors=priors)
    return make_rules(
        names, log.skill.labels.tolist(), "skill", constraints, absent_labels_ok=is_fold
    )


def _columns(log: Log, options: FitOptions) -> list[str | None]:
    columns = [getattr(options, part.option) for part in PARTS]
    for part, column in zip(PARTS, columns, strict=True):
        if column is None:
            continue
        if column == "skill":
            raise InputError(
                f"{part.option} needs a column other than the skill, by which all rates vary"
            )
        if (log.column(column, part.option).codes < 0).all():
            raise InputError(f"the column {column!r} is empty, so nothing can vary by it")
        if any(name in (options.ties or {}) for name in part.names):
            raise InputError(f"a rate cannot both vary by {column!r} and be tied across skills")
    return columns


def _rates_of(problem: Problem, found: "_core.Fitted") -> Rates:
    def table(by_rate: list[Array], rates: Sequence[int]) -> Array:
        unfitted = np.zeros_like(by_rate[rates[0]])
        return np.column_stack(
            [by_rate[rate] if rate < len(by_rate) else unfitted for rate in rates]
        )

    values = table(found["pooled"], range(len(RATES)))
    variants = tuple(
        Variant(classes, table(found["values"], part.rates)) if classes else None
        for part, classes in zip(PARTS, problem.strata.classes, strict=True)
    )
    return Rates(problem.log.skill.labels, values, np.sort(values, axis=0).mean(axis=0), variants)


def _checked(problem: Problem, setup: Procedure, found: "_core.Fitted") -> Fit:
    """The fit, with what the answers say of it."""
    log, rules, rates, units = problem.log, setup.rules, _rates_of(problem, found), problem.units
    applied = Application.of(rates, log, problem.strata)
    if found["stops"]["impossible"]:
        applied.trace("beliefs")  # This names the row, if it can.
        raise InputError(
            "rates of exactly 0 or 1 make some answers impossible; allow the rates some room"
        )
    parameters = np.full(rates.values.shape, -1)
    parameters[:, : len(rules.rates)] = np.where(rules.fixed, -1, rules.slots).T
    log_likelihood = float(np.sort(found["log_likelihood"]).sum())
    scored = log_likelihood, int(problem.sizes.answers.sum())
    if log.answer_number is not None:
        evaluation = evaluate(log, applied.forecasts(), {}, None)
        scored = evaluation.log_likelihood, evaluation.answers
    return Fit(
        rates,
        tuple(reading_notes(log.notes, log.dropped)),
        setup,
        log_likelihood,
        evidence=np.array(found["evidence"]),
        trials=tuple(found["trials"]),
        sizes=problem.sizes,
        climbs=Climbs(
            found["iterations"][units], ~found["unconverged"][units], found["disagreement"][units]
        ),
        stop_reason=next(
            (reason for reason in ("step failed", "iteration limit") if found["stops"][reason]),
            "converged",
        ),
        checks=Checks(**problem.histories.check(applied.rows, applied.tables, parameters)),
        scored=scored,
        log=log,
    )
