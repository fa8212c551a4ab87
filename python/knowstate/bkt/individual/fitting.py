"""Fitting individual tracing."""

from collections.abc import Sequence

from knowstate import _core
from knowstate.base.errors import InputError
from knowstate.base.labels import index_of
from knowstate.bkt.individual.estimate import typical_rates
from knowstate.bkt.individual.logits import Logits, Plan
from knowstate.bkt.individual.model import IndividualFit
from knowstate.bkt.individual.rows import Rows, items_of, require_no_leak
from knowstate.bkt.rates import RATES
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.data.logs.timeline import has_twins, seconds_of, with_twins_joined
from knowstate.options.bkt import IndividualOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import settings_of
from knowstate.options.reading import Source
from knowstate.output.summary import reading_notes

#: The search stops when less than this is left to gain per answer.
TOLERANCE = 2e-5
_KNOWING = ("initial", "learn", "forget")
#: Per built-in feature: its option, and the rates that it may move. A student's record
#: on a skill never excuses errors as slips, or it would take the meaning out of mastery.
_BUILT_IN: dict[str, tuple[str, Sequence[str]]] = {
    "answers since the skill": ("spacing", RATES),
    "time since the skill": ("spacing", RATES),
    "time since the last answer": ("spacing", RATES),
    "haste": ("spacing", RATES),
    "recent hasty errors": ("spacing", RATES),
    "right answers to the item": ("history", RATES),
    "wrong answers to the item": ("history", RATES),
    "right answers on the skill": ("history", (*_KNOWING, "guess")),
    "wrong answers on the skill": ("history", (*_KNOWING, "guess")),
    "last answer": ("history", (*_KNOWING, "guess")),
    "recent form": ("history", _KNOWING),
}


@takes(IndividualOptions)
def fit_individual(log: Source, options: IndividualOptions) -> IndividualFit:
    """Fit tracing in which ability, item difficulty, spacing and history move each skill's rates.

    Ability never lowers knowledge, and knowing never lowers the chance of a right answer.
    """
    return fit_individual_log(read_log(log), options)


def fit_individual_log(log: Log, options: IndividualOptions) -> IndividualFit:
    seconds = seconds_of(log)
    if joins_twins := has_twins(log, seconds):
        log = with_twins_joined(log, seconds)
    answers = log.counts()["answers"]
    if not answers:
        raise InputError("the log holds no answers")
    features, items = tuple(options.features or ()), items_of(log) if options.items else None
    item_labels = items.labels if items else index_of([])
    rows = Rows.of(
        log, log.skill.codes, items.codes if items and len(item_labels) else None, seconds, features
    )
    require_no_leak(rows, features)
    moved = [
        rates if getattr(options, switch) else ()
        for switch, rates in map(_BUILT_IN.__getitem__, _core.FEATURES)
    ]
    plan = Plan(
        skills=len(log.skill.labels),
        items=len(item_labels),
        moves=[[rate in rates for rate in RATES] for rates in moved + [RATES] * len(features)],
        ability=bool(options.ability),
        drift=bool(options.ability and options.drift),
        forgetting=bool(options.forgetting),
        max_guess=options.max_guess,
        max_slip=options.max_slip,
        tolerance=TOLERANCE * answers,
        max_iterations=options.max_iterations,
    )
    found = _core.fit_individual(rows, plan)
    logits = Logits(**found["logits"])
    return IndividualFit(
        typical_rates(logits, log.skill.labels),
        tuple(reading_notes(log.notes, log.dropped)),
        logits,
        item_labels,
        features,
        found["spreads"],
        difficulty_errors=logits.errors(Logits.difficulties, "items", found["item_covariances"]),
        rate_errors=logits.errors(
            lambda own: own.skill_rates()[:-1], "skills", found["skill_covariances"]
        ).clip(0, 1),
        log_likelihood=min(found["log_likelihood"], 0.0),
        answers=answers,
        parameters=max(found["effective_parameters"], 0.0),
        iterations=found["iterations"],
        stop_reason=found["stop_reason"],
        settings=settings_of(options),
        joins_twins=joins_twins,
        source=log,
    )
