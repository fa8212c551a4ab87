"""Fitting knowledge tracing: first the skills, then any classes within them."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from knowstate import limits
from knowstate.bkt.fitted import Fit, Setup
from knowstate.bkt.model import Model
from knowstate.bkt.priors import (
    CLASS_STRENGTH,
    FEWEST_SKILLS,
    ROUNDS,
    WEAK,
    design_of,
    learn_strength,
    read_covariates,
)
from knowstate.bkt.problem import Problem, Solution
from knowstate.bkt.rates import GUESS, PARTS, RATES, SLIP, Rates, Variant
from knowstate.errors import InputError
from knowstate.files.logs import read_log
from knowstate.labels import Array
from knowstate.log import Log
from knowstate.rules import LOWER, UPPER, YES, PerLabel, PerRate, Rules, make_rules
from knowstate.search import (
    IMPOSSIBLE,
    MAX_ITERATIONS,
    STOP,
    TOLERANCE,
    Search,
    describe_options,
    make_search,
)
from knowstate.tables.answers import NO_ANSWER

#: Fits that only inform a prior may stop this early.
ROUGH = 1e-2


def fit(
    log: Any,
    *,
    priors: str | PerRate = "learned",
    covariates: Any = None,
    monotone: bool = True,
    max_slip: PerLabel = 1,
    max_guess: PerLabel = 1,
    forgetting: bool = False,
    guess_slip_by: str | None = None,
    learn_by: str | None = None,
    initial_by: str | None = None,
    shrinkage: float | None = None,
    bounds: PerRate = None,
    fixed: PerRate = None,
    ties: PerRate = None,
    warm_start: Model | None = None,
    starts: int = 8,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    threads: int | None = None,
    executor: Executor | None = None,
) -> Fit:
    """Fit initial, learn, guess and slip to every skill of a log.

    Args:
        log: Anything that `read_log` takes.
        priors: `"learned"` from all skills together; `None` for maximum likelihood; or by rate,
            `(yes, no)` counts or a `Prior`, for all skills or as a mapping by skill.
        covariates: Numbers per skill, such as log word frequency, that learned priors follow as
            they follow a skill's size: a mapping by skill, or a table with a row per skill.
        monotone: Keep guess + slip <= 1.
        max_slip, max_guess: Caps, as one number or a mapping by skill.
        forgetting: Also fit `forget`.
        guess_slip_by, learn_by, initial_by: A column whose classes get their own guess and slip,
            learn and forget, or initial, within each skill.
        shrinkage: How many answers' worth of pull a class has towards its skill. By default it is
            learned, or 0 with `priors=None`.
        bounds, fixed: By rate, `(lower, upper)` or a value; for all skills or by skill.
        ties: By rate, `"all"` or lists of skills that share it.
        warm_start: An earlier model, as the first start. Add `starts=1` for a quick update.
        tolerance: Stop when less than this is left to gain on a skill.
        threads, executor: Where the skills are fitted. The result does not depend on them.
    """
    options = {
        name: value
        for name, value in locals().items()
        if name not in ("log", "threads", "executor")
    }
    return fit_log(read_log(log), options, threads, executor)


def fit_log(
    log: Log,
    options: Mapping[str, Any],
    threads: int | None,
    executor: Executor | None,
    *,
    is_fold: bool = False,
) -> Fit:
    """`options` has every option of `fit` that bears on the result. A fold may lack some skills."""
    search = make_search(*(options[name] for name in Search._fields))
    priors, warm = options["priors"], options["warm_start"]
    is_learned = isinstance(priors, str)
    if is_learned and priors != "learned":
        raise InputError(
            f"priors is {priors!r}; use 'learned', None, bkt.WEAK, bkt.BECK_CHANG or counts by rate"
        )
    if warm is not None and not isinstance(warm, Model):
        raise InputError(f"warm_start must be a tracing fit or model, not {type(warm).__name__}")
    if (log.correct == NO_ANSWER).all():
        raise InputError("the log holds no answers")
    rules = rules_for(log, options, is_fold)
    columns = tuple(options[part.option] for part in PARTS)
    varying = [(part, options[part.option]) for part in PARTS if options[part.option] is not None]
    for part, column in varying:
        if column == "skill":
            raise InputError(
                f"{part.option} needs a column other than the skill, by which all rates vary"
            )
        if (log.column(column, part.option).codes < 0).all():
            raise InputError(f"the column {column!r} is empty, so nothing can vary by it")
        if any(RATES[rate] in (options["ties"] or {}) for rate in part.rates):
            raise InputError(f"a rate cannot both vary by {column!r} and be tied across skills")

    problem = Problem(log, rules, (None,) * len(PARTS), threads, executor)
    start = problem.parameters_of(warm.rates, log) if warm else None
    covariates, skills = options["covariates"], log.skill.labels
    if is_learned and len(skills) >= FEWEST_SKILLS:
        given = None if covariates is None else read_covariates(covariates, skills)
        rules, start = _learn_priors(problem, log, rules, given, warm, search)
    elif covariates is not None and not is_fold:
        raise InputError(
            f"covariates only inform learned priors, and need {FEWEST_SKILLS} skills or more"
        )
    solution = problem.solve((problem.per_parameter(rules.table), start, search))
    by_skill = np.array(
        [problem.per_skill(rate, solution.values) for rate in range(len(rules.rates))]
    )
    strengths = np.zeros(len(rules.rates))
    if varying and not (solution.climbs[:, STOP] == IMPOSSIBLE).any():
        shrinkage = options["shrinkage"]
        shrinkage = (
            (None if priors else 0)
            if shrinkage is None
            else limits.number("shrinkage", shrinkage, 0, 1e9)
        )
        problem = Problem(log, rules, columns, threads, executor)
        by_skill, strengths, solution = _fit_classes(
            problem, rules, by_skill, warm, log, search, shrinkage
        )

    rates = _rates_of(problem, log, by_skill, solution.values)
    if (solution.climbs[:, STOP] == IMPOSSIBLE).any():
        rates.apply(log).trace(0)
        raise InputError(
            "rates of exactly 0 or 1 make some answers impossible; allow the rates some room"
        )
    shown = {
        **options,
        "warm_start": warm and "an earlier model",
        "covariates": None if covariates is None else "given",
    }
    setup = Setup(rules, search, strengths, is_learned, describe_options(**shown))
    return Fit.of(rates, setup, log, problem, solution)


def rules_for(log: Log, options: Mapping[str, Any], is_fold: bool = False) -> Rules:
    priors: Any = WEAK if isinstance(options["priors"], str) else options["priors"]
    names = RATES if options["forgetting"] else RATES[:-1]
    if isinstance(priors, Mapping):
        priors = {
            rate: prior for rate, prior in priors.items() if rate != "forget" or rate in names
        }
    for option in ("bounds", "fixed", "ties"):
        if (
            isinstance(options[option], Mapping)
            and "forget" in options[option]
            and "forget" not in names
        ):
            raise InputError(f"{option} names 'forget', which needs forgetting=True")
    constraints = {
        name: options[name]
        for name in ("monotone", "max_slip", "max_guess", "bounds", "fixed", "ties")
    }
    return make_rules(
        names,
        log.skill.labels.tolist(),
        "skill",
        priors=priors,
        absent_labels_ok=is_fold,
        **constraints,
    )


def _learn_priors(
    problem: Problem,
    log: Log,
    rules: Rules,
    covariates: Array | None,
    warm: Model | None,
    search: Search,
) -> tuple[Rules, Array]:
    """Learns from every skill by itself, whatever the ties. A tied rate keeps its prior."""
    alone = rules._replace(leaders=np.indices(rules.leaders.shape)[1])
    is_untied = np.array([np.bincount(leaders)[leaders] == 1 for leaders in rules.leaders])
    untied = (
        problem if is_untied.all() else Problem(log, alone, (None,) * len(PARTS), problem.threads)
    )
    histories, tracing = untied.prepared
    task = (
        untied.per_parameter(rules.table),
        untied.parameters_of(warm.rates, log) if warm else None,
        search,
    )
    counts, start = tracing.learn_priors(
        task, design_of(histories.sizes(log.correct)[:, 1], covariates)
    )
    table = rules.table.copy()
    table[is_untied, YES:] = counts.reshape(*is_untied.shape, 2)[is_untied]
    return rules._replace(table=table), problem.per_parameter(start.reshape(is_untied.shape))


def _fit_classes(
    problem: Problem,
    rules: Rules,
    by_skill: Array,
    warm: Model | None,
    log: Log,
    search: Search,
    shrinkage: float | None,
) -> tuple[Array, Array, Solution]:
    """Alternates between fitting the classes and pooling them into their skill's rate."""
    varying = np.flatnonzero(problem.varies).tolist()
    strengths = np.where(problem.varies, CLASS_STRENGTH if shrinkage is None else shrinkage, 0.0)
    start = problem.parameters_of(warm.rates, log) if warm else problem.per_parameter(by_skill)

    def pooled(solution: Solution) -> Array:
        result = np.array(
            [problem.per_skill(rate, solution.values) for rate in range(len(by_skill))]
        )
        for rate in varying:
            counts = problem.per_skill(rate, solution.counts) + rules.table[rate, :, YES:]
            result[rate] = np.divide(
                counts[:, 0],
                counts.sum(axis=1),
                by_skill[rate].copy(),
                where=counts.sum(axis=1) > 0,
            )
            result[rate] = (
                result[rate].clip(1e-10, 1 - 1e-10).clip(*rules.table[rate, :, [LOWER, UPPER]])
            )
        if search.monotone and problem.varies[GUESS]:
            crossed = result[GUESS] + result[SLIP] > 1
            result[np.ix_([GUESS, SLIP], crossed)] = by_skill[np.ix_([GUESS, SLIP], crossed)]
        return result

    rough = search._replace(tolerance=max(search.tolerance, ROUGH), starts=1)
    for _ in range(ROUNDS if strengths.any() else 0):
        solution = problem.solve((problem.class_rules(rules, by_skill, strengths), start, rough))
        start, by_skill = solution.values, pooled(solution)
        for rate in varying if shrinkage is None else ():
            slots = problem.layout.slots[rate]
            skills = problem.skill_of_parameter[slots]
            telling = (
                (solution.counts[slots].sum(axis=1) > 1.5)
                & (np.bincount(skills)[skills] > 1)
                & ~rules.fixed[rate, skills]
            )
            if telling.sum() >= FEWEST_SKILLS:
                strengths[rate] = learn_strength(
                    solution.counts[slots][telling],
                    by_skill[rate, skills][telling],
                    strengths[rate],
                )
    # A prior that is centred on one maximum has chosen it, so other starts would add nothing.
    final = search._replace(starts=1) if strengths.any() else search
    solution = problem.solve((problem.class_rules(rules, by_skill, strengths), start, final))
    centres = by_skill if strengths.any() else pooled(solution)
    return (
        np.where(np.array(problem.varies)[:, None], centres, pooled(solution)),
        strengths,
        solution,
    )


def _rates_of(problem: Problem, log: Log, by_skill: Array, values: Array) -> Rates:
    table = np.zeros((by_skill.shape[1], len(RATES)))
    table[:, : len(by_skill)] = by_skill.T
    variants = tuple(
        classes and Variant(classes, problem.of_cells(part, values))
        for part, classes in zip(PARTS, problem.classes, strict=True)
    )
    return Rates(log.skill.labels, table, np.sort(table, axis=0).mean(axis=0), variants)
