"""Searching each family of structures, and choosing among their best."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, Option
from knowstate.base.labels import Array
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.matching import match
from knowstate.blim.model import Model
from knowstate.blim.parameters import Undetermined
from knowstate.blim.relaxation import is_refuted
from knowstate.blim.search.jobs import FAMILIES, RESAMPLE_EFFORT, Found, Searcher, Shape
from knowstate.blim.search.proposal import GIVEN, NO_STRUCTURE, Finalist, Proposal
from knowstate.data.responses.reading import responses_to
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.structure import Structure
from knowstate.options.blim import ProposeOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import settings_of
from knowstate.options.reading import ResponseOptions, Source

#: The cap on the rates, unless the user sets one or the data refute it.
CAP = 0.25
#: Counts that keep a rate, and a state, from a probability of 0 when new students are scored.
SMOOTHING = 0.25
#: The families that a person can read.
TIDY = {"prerequisites", "skills"}
#: What a state is charged when those two are compared.
STATE = 0.6


class Entry(NamedTuple):
    structure: Structure
    found: Found | None
    #: Per row, the log-probability of its answers; and its log-likelihood less the charge for its
    #: size.
    logs: Array
    score: float


def _unrelated(responses: Responses, max_states: int) -> Structure:
    """Every set of items or, if those are too many, a few that imply no prerequisite either."""
    items = len(responses.items)
    alone = np.eye(items, dtype=bool)
    family = "prerequisites" if 2**items <= max_states else "states"
    return Shape(family, BitSets.pack(alone)).structure(responses.items, responses.named)


def _independent(searcher: Searcher, part: Array) -> Entry:
    responses = replace(searcher.responses, counts=part)
    right, wrong = responses.answers == 1, responses.answers == 0
    yes, no = (responses.weighted_counts @ side + SMOOTHING for side in (right, wrong))
    logs = right @ np.log(yes / (yes + no)) + wrong @ np.log(no / (yes + no))
    return Entry(
        _unrelated(responses, searcher.max_states),
        None,
        logs,
        logs @ responses.weighted_counts / responses.design_effect,
    )


def _entry(
    searcher: Searcher,
    structure: Structure,
    found: Found | None,
    part: Array,
    caps: tuple[float, float],
) -> Entry:
    fit = searcher.fit(
        structure, part, caps, priors=dict.fromkeys(("slip", "guess"), (SMOOTHING, SMOOTHING))
    )
    counts = fit.probability * part.sum() + SMOOTHING * min(1, part.sum() / len(structure) / 10)
    slip, guess = fit.rates
    model = Model(structure, slip=slip, guess=guess, probability=counts / counts.sum())
    logs = Diagnosis(model, searcher.responses, Undetermined()).log_probability
    return Entry(
        structure,
        found,
        logs,
        (found.score if found else fit.log_likelihood - fit.parameters) - len(slip),
    )


def _entries(
    searcher: Searcher,
    start: Structure | None,
    family: str | None,
    part: Array,
    caps: tuple[float, float],
    earlier: dict[str, Entry],
) -> dict[str, Entry]:
    """The best of each family, and what they must beat. `earlier` were found under lower caps."""
    responses, family = searcher.responses, searcher.given.family if searcher.given else family
    if start:
        entries = {GIVEN: _entry(searcher, start, None, part, caps)}
    else:
        entries = {NO_STRUCTURE: _independent(searcher, part)}
    jobs = [searcher.job(each, part, caps) for each in ([family] if family else FAMILIES)]
    for found in searcher.run(jobs):
        # Higher caps allow what lower ones found, but a search under them may get stuck below it.
        rival = earlier[found.shape.family].found if earlier else None
        if rival and rival.score > found.score:
            found = rival
        structure = found.shape.structure(responses.items, responses.named)
        entries[found.shape.family] = _entry(searcher, structure, found, part, caps)
    return entries


def _order_or_table(entries: dict[str, Entry], responses: Responses, judges: Array) -> str | None:
    """Their charges differ in kind and either can imitate the other, so only states are charged."""
    weights = (
        replace(responses, counts=responses.counts - judges).weighted_counts
        / responses.design_effect
    )
    scores = {
        name: entries[name].logs @ weights - STATE * len(entries[name].structure) for name in TIDY
    }
    if abs(scores["prerequisites"] - scores["skills"]) < STATE / 2:
        return None
    return max(scores, key=scores.__getitem__)


def _ranked(entries: dict[str, Entry], responses: Responses, judges: Array) -> dict[str, Finalist]:
    """The best first: of those that the held-out students cannot tell from the leader, the one that
    pays best for its size.
    """
    is_judged = judges.any()
    weights = replace(responses, counts=judges if is_judged else responses.counts).weighted_counts
    effective = weights.sum() / responses.design_effect
    means = {
        name: np.average(each.logs, weights=weights) if is_judged else each.score / effective
        for name, each in entries.items()
    }
    leader = max(means, key=means.__getitem__)
    finalists = {}
    for name in sorted(means, key=lambda name: -means[name]):
        gaps = entries[leader].logs - entries[name].logs
        variance = np.average((gaps - np.average(gaps, weights=weights)) ** 2, weights=weights)
        error = np.sqrt(variance / max(effective - 1, 1e-9)) if is_judged else np.nan
        finalists[name] = Finalist(entries[name].structure, float(means[name]), float(error))
    close = [
        name
        for name, (_, mean, error) in finalists.items()
        if name == leader or means[leader] - mean <= 2 * error + 1e-9
    ]
    best = max(close, key=lambda name: entries[name].score)
    if {best, *close} >= TIDY and best in TIDY:
        best = _order_or_table(entries, responses, judges) or best
    return {best: finalists[best]} | finalists


def _search_again(
    searcher: Searcher, winner: Found, held_out: float, caps: tuple[float, float]
) -> list[Found]:
    """In all students, and then in each resample."""
    shape, options = winner.shape, searcher.options
    is_slow = winner.effort * 0.5 / (1 - held_out) > RESAMPLE_EFFORT * options.effort
    jobs = [searcher.job(shape.family, searcher.counts, caps, start=shape)]
    # Where a resample's effort would not do, it starts from the proposal.
    jobs += searcher.resamples(shape.family, caps, shape if is_slow else None)
    return searcher.run(jobs)


def _read(source: Source, options: ProposeOptions) -> tuple[Responses, Structure | None]:
    reading = ResponseOptions.of(options, count=None)
    start = None
    if options.start is None:
        responses = responses_to((), source, reading)
    else:
        responses, start = match(source, options.start, reading)
        if options.family:
            raise InputError(
                "a search keeps to the family of its start, so leave out ", Option("family")
            )
    if len(responses.items) < 2:
        raise InputError("a search needs at least 2 items")
    return responses, start


@takes(ProposeOptions)
def propose(responses: Source, options: ProposeOptions) -> Proposal:
    """Search prerequisite orders, skill tables and free sets of states for the likeliest structure.

    The held-out students choose among each family's best and independent items. The winner is then
    refined on all students. Rates are capped at .25, unless the data refute that or a cap is given.
    """
    answers, start = _read(responses, options)
    given = None if start is None else Shape.of(start)
    searcher = Searcher(answers, given, max(options.max_states, 2 * len(start or ())), options)
    judges = searcher.part(options.held_out)
    if not (searcher.counts - judges).any() or (options.held_out and not judges.any()):
        raise InputError(f"held_out={options.held_out} leaves no students on one side")
    entries: dict[str, Entry] = {}
    for cap in (CAP, 1):
        caps = options.max_slip or cap, options.max_guess or cap
        entries = _entries(searcher, start, options.family, searcher.counts - judges, caps, entries)
        finalists = _ranked(entries, searcher.responses, judges)
        # Changes to a given structure have paid their price, and need no further judge.
        best = given.family if given else next(iter(finalists))
        can_lift = cap < 1 and not (options.max_slip and options.max_guess)
        if not can_lift or (
            best != NO_STRUCTURE and _caps_hold(searcher, entries[best].structure, caps)
        ):
            break

    structure, winner = entries[best].structure, entries[best].found
    shape, resampled, was_cut_short = None, [], False
    if winner:
        refined, *resampled = _search_again(searcher, winner, options.held_out, caps)
        shape, was_cut_short = refined.shape, refined.effort >= options.effort
        structure = shape.structure(answers.items, answers.named)
        if start and structure == start:
            best, structure = GIVEN, start
    kept: dict[str, Any] = {best: finalists[best]}
    for name, finalist in finalists.items():
        if len(kept) < options.count and all(
            finalist.structure != other.structure for other in kept.values()
        ):
            kept[name] = finalist
    return Proposal(
        kept,
        structure,
        shape,
        tuple(each.shape for each in resampled),
        given,
        replace(answers, counts=judges).take(judges > 0),
        answers.students,
        caps,
        was_cut_short,
        searcher.notes,
        settings_of(options, start=start and "given"),
    )


def _caps_hold(searcher: Searcher, structure: Structure, caps: tuple[float, float]) -> bool:
    options = searcher.options
    capped, free = (
        searcher.fit(structure, searcher.counts, each)
        for each in (caps, (options.max_slip or 1, options.max_guess or 1))
    )
    return not is_refuted(capped, 2 * (free.log_likelihood - capped.log_likelihood))
