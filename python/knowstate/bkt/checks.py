"""The evidence that a skill must show to be believed."""

from typing import NamedTuple

import numpy as np

from knowstate.base.labels import Array
from knowstate.bkt.rates import INITIAL, LEARN, RATES
from knowstate.estimation.flags import OF_RATES, Flag, Flags
from knowstate.estimation.rules import Rules

SLOW_LEARNING = 0.002
#: Starts disagree if one that is nearly as likely as the best differs by this much in a rate.
WIDE_GAP = 0.1
#: Half the 99% point of chi-square, for the three rates that tracing adds to a constant.
BEATS_CONSTANT = 5.67
#: With a larger standard error, a rate's 95% interval spans .4.
WIDEST_ERROR = 0.1
MASTERY = 0.95
#: Mastery is tried on so many wrong answers in a row, and on as many right ones.
RUN = 50
FEW_STUDENTS, FEW_ANSWERS = 10, 30
#: A curve misfits if chance is this many SDs short of explaining it, and the gap also matters.
CURVE_SCORE, CURVE_GAP = 2.6, 0.04

UNCONVERGED = Flag("did not converge", "the search did not converge; raise max_iterations")
SCANT = Flag("too little data", "too little data; collect more, or merge skills")
ALIKE = Flag(
    "all answers alike", "the answers are all right or all wrong, so learning cannot be seen"
)
CONSTANT = Flag("no better than a constant rate", "tracing predicts no better than a constant rate")
MISFIT = Flag("curve does not fit", "the learning curve does not fit; this may be two skills")
BY_ERRORS = Flag("mastered by wrong answers", "a run of wrong answers would pass for knowing")
AT_ONCE = Flag(
    "mastered before any answer", f"initial is {MASTERY} or more, so everyone starts as a master"
)
NEVER = Flag(
    "mastery out of reach", f"even {RUN} right answers in a row do not bring mastery to {MASTERY}"
)
SLOW = Flag(
    "learns implausibly slowly",
    f"learn is at most {SLOW_LEARNING}, so mastery would take hundreds of practices",
)
UNDETERMINED = Flag(
    "{} undetermined",
    "the data leave a rate undetermined; collect more students or longer histories, or fix or tie "
    "it",
)
MOSTLY_PRIOR = Flag(
    "{} mostly prior", "for some rate, the prior weighs more than the skill's own data"
)
DISAGREE = Flag(
    "starts disagree", "very different rates are about as likely; see identifiability(skill)"
)
IN_CLASSES = Flag("classes have flags", "some of its classes have flags; see their table")
UNCHECKED = Flag(
    "unchecked", "saved by a release that did not check skills against their answers; fit again"
)
#: In order of precedence: a skill's leading reason is the first that it has.
KINDS: tuple[Flag, ...] = (UNCONVERGED, SCANT, ALIKE, CONSTANT, MISFIT)
KINDS += (BY_ERRORS, AT_ONCE, NEVER, SLOW, UNDETERMINED, *OF_RATES)
KINDS += (MOSTLY_PRIOR, DISAGREE, IN_CLASSES, UNCHECKED)


class Sizes(NamedTuple):
    """Per skill."""

    students: Array
    answers: Array
    right: Array


class Checks(NamedTuple):
    """Per skill, what its answers say of the fitted rates."""

    log_likelihood: Array
    #: Skills x `RATES`, from the data alone.
    standard_errors: Array
    #: Right answers against predicted ones, over stretches of practice.
    curve_chi_square: Array
    curve_stretches: Array
    curve_gap: Array


def evidence_flags(checks: Checks | None, sizes: Sizes) -> Flags:
    students, answers, right = sizes
    found = {
        SCANT: (students < FEW_STUDENTS) | (answers < FEW_ANSWERS),
        ALIKE: (right == 0) | (right == answers),
    }
    if checks is None:
        return found | {UNCHECKED: np.ones(len(answers), bool)}
    counts = np.array([right, answers - right])
    constant = (counts * np.log(np.maximum(counts, 1) / np.maximum(answers, 1))).sum(axis=0)
    # Wilson and Hilferty's normal score of a chi-square.
    stretches = np.maximum(checks.curve_stretches, 1)
    variance = 2 / (9 * stretches)
    score = (np.cbrt(checks.curve_chi_square / stretches) - 1 + variance) / np.sqrt(variance)
    found[CONSTANT] = checks.log_likelihood < constant + BEATS_CONSTANT
    found[MISFIT] = (score > CURVE_SCORE) & (checks.curve_gap > CURVE_GAP)
    for rate, errors in zip(RATES, checks.standard_errors.T, strict=True):
        found[UNDETERMINED.of(rate)] = errors > WIDEST_ERROR
    return found


def mastery_flags(values: Array, rules: Rules, after_wrong: Array, after_right: Array) -> Flags:
    """`values` are skills x `RATES`. The others are mastery after a `RUN` of such answers."""
    learn = values[:, LEARN]
    return {
        # Practice alone gives `learn`; beyond half of the rest, the errors were taken for slips.
        BY_ERRORS: after_wrong >= np.minimum((1 + learn) / 2, MASTERY),
        AT_ONCE: values[:, INITIAL] >= MASTERY,
        NEVER: after_right < MASTERY,
        SLOW: (learn <= SLOW_LEARNING) & ~rules.fixed[LEARN],
    }
