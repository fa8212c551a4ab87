"""Models and fits in the saved format."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from knowstate.base import limits
from knowstate.base.labels import Array, index_of
from knowstate.bkt.checks import Checks, Sizes
from knowstate.bkt.estimate import Climbs, Estimate, Procedure
from knowstate.bkt.rates import PART_OF, PARTS, RATES, Classes, Part, Rates, Variant
from knowstate.output import saving, schema


def store_model(rates: Rates, notes: tuple[str, ...] = ()) -> schema.BktModel:
    variants: dict[str, Any] = {f"by_{part.keyword}": None for part in PARTS}
    for part, variant in zip(PARTS, rates.variants, strict=True):
        if variant:
            column, skills, labels = variant.classes
            variants[f"by_{part.keyword}"] = schema.Variant(
                column=column,
                skills=skills.tolist(),
                classes=saving.labels(labels),
                rates=saving.named(part.names, variant.values.T),
            )
    return schema.BktModel(
        skills=saving.labels(rates.skills),
        rates=saving.named(RATES, rates.values.T),
        fallback=saving.named(RATES, rates.fallback),
        notes=notes,
        **variants,
    )


def _restore_variant(saved: schema.Variant | None, part: Part, skills: int) -> Variant | None:
    if saved is None:
        return None
    saving.check(
        len(saved.skills) == len(saved.classes) > 0 and max(saved.skills) < skills,
        "each class needs its skill",
    )
    saving.check(
        len(set(zip(saved.skills, map(repr, saved.classes), strict=True))) == len(saved.skills),
        "a class is repeated",
    )
    classes = Classes(saved.column, np.array(saved.skills), np.array(saved.classes, object))
    return Variant(classes, saving.rows(saved.rates, part.names, len(saved.skills)).T)


def restore_rates(saved: schema.BktModel) -> Rates:
    count = limits.whole("the number of skills", len(saved.skills), 1, limits.MOST["skills"])
    saving.check(len(set(map(str, saved.skills)) - {""}) == count, "a skill is repeated")
    variants = tuple(
        _restore_variant(getattr(saved, f"by_{part.keyword}"), part, count) for part in PARTS
    )
    values, fallback = saving.rows(saved.rates, RATES, count).T, saving.rows(saved.fallback, RATES)
    return Rates(index_of(saved.skills), values, fallback, variants)


def _per_skill(columns: Iterable[Array]) -> list[Any]:
    return list(zip(*(column.tolist() for column in columns), strict=True))


def store_fit(fit: Estimate) -> schema.BktFit:
    names, checks = fit.setup.rules.rates, fit.checks
    trials = dict(zip(names, fit.trials, strict=True))
    return schema.BktFit(
        model=store_model(fit.rates),
        rules=fit.setup.stored(),
        priors_are_learned=fit.setup.priors_are_learned,
        shrinkage=saving.named(names, fit.setup.strengths),
        log_likelihood=fit.log_likelihood,
        evidence=saving.named(names, fit.evidence),
        class_evidence={
            name: trials.get(name, np.zeros(len(variant.values))).tolist()
            for part, variant in zip(PARTS, fit.rates.variants, strict=True)
            if variant
            for name in part.names
        },
        sizes=_per_skill(fit.sizes),
        climbs=_per_skill(fit.climbs),
        step_failed=fit.stop_reason == "step failed",
        student_spread=fit.student_spread,
        notes=list(fit.notes),
        checks=schema.Checks(**saving.lists(checks)) if checks else None,
        scored=None if fit.scored == (fit.log_likelihood, fit.sizes.answers.sum()) else fit.scored,
    )


def restore_fit(saved: schema.BktFit) -> dict[str, Any]:
    """The fields of an `Estimate`."""
    rates, skills = restore_rates(saved.model), saved.model.skills
    names = RATES if "forget" in saved.rules.table else RATES[:-1]
    checks = Checks(*map(np.array, msgspec.structs.astuple(saved.checks))) if saved.checks else None
    lengths = {len(skills), len(saved.sizes), len(saved.climbs), *map(len, checks or ())}
    saving.check(len(lengths) == 1, "each skill needs its sizes, its climb and its checks")
    sizes, climbs = (
        Sizes(*np.array(saved.sizes).T),
        Climbs(*map(np.array, zip(*saved.climbs, strict=True))),
    )
    evidence = saving.rows(saved.evidence, names, len(skills))
    trials = list(evidence)
    for rate, name in enumerate(names):
        if variant := rates.variants[PART_OF[rate]]:
            trials[rate] = np.array(saved.class_evidence.get(name, ()))
            saving.check(len(trials[rate]) == len(variant.values), "each class needs its evidence")
    failure = "step failed" if saved.step_failed else "iteration limit"
    strengths = saving.rows(saved.shrinkage, names)
    return {
        "rates": rates,
        "notes": tuple(saved.notes),
        "setup": Procedure.restored(
            saved.rules,
            names,
            skills,
            strengths=strengths,
            priors_are_learned=saved.priors_are_learned,
        ),
        "log_likelihood": saved.log_likelihood,
        "evidence": evidence,
        "trials": tuple(trials),
        "sizes": sizes,
        "climbs": climbs,
        "stop_reason": "converged" if climbs.converged.all() else failure,
        "checks": checks,
        "scored": saved.scored or (saved.log_likelihood, int(sizes.answers.sum())),
        "log": None,
        "saved_spread": saved.student_spread,
    }
