"""The estimates of each skill's rates, with their statistics and flags."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate.base.labels import Array
from knowstate.bkt.checks import (
    DISAGREE,
    IN_CLASSES,
    MOSTLY_PRIOR,
    UNCONVERGED,
    WIDE_GAP,
    Checks,
    Sizes,
    evidence_flags,
    mastery_flags,
)
from knowstate.bkt.evaluation import evaluate
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.prediction import Application
from knowstate.bkt.rates import PART_OF, PARTS, RATES, Variant
from knowstate.data.logs.log import Log
from knowstate.estimation import flags
from knowstate.estimation.criteria import Criteria, Maximised
from knowstate.estimation.rules import LearnedPrior, Prior
from knowstate.estimation.setup import Setup
from knowstate.output.results import immutable, lazy, table


@dataclass(frozen=True, eq=False)
class Procedure(Setup):
    #: Per fitted rate, how many answers' worth of pull a class has towards its skill.
    strengths: Array
    priors_are_learned: bool


class Climbs(NamedTuple):
    """Per skill."""

    iterations: Array
    converged: Array
    #: How far apart the rates of the best starts are.
    disagreement: Array


@immutable
class Estimate(Parameters, Maximised):
    setup: Procedure
    #: Of the data alone, without the prior.
    log_likelihood: float
    #: Rates x skills: the expected number of trials behind each rate.
    evidence: Array
    #: The same per fitted rate and stratum.
    trials: tuple[Array, ...]
    sizes: Sizes
    climbs: Climbs
    stop_reason: str
    #: None in a fit that was saved in format version 1.
    checks: Checks | None
    #: The log-likelihood and the number of answers, with an answer on several skills scored once.
    scored: tuple[float, int]
    #: The log itself; a saved fit leaves it out.
    log: Log | None
    saved_spread: float | None = None

    def _without_log(self) -> Self:
        return replace(self, log=None, saved_spread=self.student_spread)

    @lazy
    def student_spread(self) -> float | None:
        """As in an evaluation on the fitted log; None if it was saved in format version 1."""
        if self.log is None:
            return self.saved_spread
        return evaluate(
            self.log, Application.of(self.rates, self.log).forecasts(), {}, None
        ).student_spread

    def _bounds(self, place: int) -> Array:
        bounds, rules = super()._bounds(place), self.setup.rules
        bounds[:, : len(rules.rates)] = rules.lower[:, place], rules.upper[:, place]
        return bounds

    def _skills_of_strata(self, rate: int) -> Array:
        variant = self.rates.variants[PART_OF[rate]]
        return variant.classes.skills if variant else np.arange(len(self.rates.skills))

    def _parameters_per_skill(self) -> Array:
        """Skills that share a tied rate share its count."""
        rules = self.setup.rules
        counts = [
            np.bincount(self._skills_of_strata(rate), trials > 0, len(leaders))
            / np.bincount(leaders)[leaders]
            for rate, (trials, leaders) in enumerate(zip(self.trials, rules.leaders, strict=True))
        ]
        return (np.array(counts) * ~rules.fixed).sum(axis=0)

    @property
    def parameters(self) -> int:
        """The number of free parameters that have any evidence."""
        return round(self._parameters_per_skill().sum())

    def _criteria(self) -> Criteria:
        """Scores an answer on several skills once, so that skill models compare."""
        log_likelihood, answers = self.scored
        return Criteria(log_likelihood, self.parameters, answers)

    @property
    def priors(self) -> dict[str, Any] | None:
        """The priors that were used or learned, in the form that `fit(priors=...)` takes."""
        rules = self.setup.rules
        found: dict[str, Any] = {}
        for rate, counts in zip(rules.rates, np.stack([rules.yes, rules.no], axis=-1), strict=True):
            if (counts != counts[0]).any():
                found[rate] = by_skill = dict(
                    zip(self.rates.skills, map(Prior._make, counts.tolist()), strict=True)
                )
                if self.setup.priors_are_learned:
                    found[rate] = LearnedPrior(*counts.mean(axis=0).tolist())
                    found[rate].by_skill = by_skill
            elif counts.any():
                found[rate] = Prior(*counts[0].tolist())
        return found or None

    def _shared_priors(self) -> dict[str, Prior]:
        return {
            rate: prior for rate, prior in (self.priors or {}).items() if isinstance(prior, Prior)
        }

    @property
    def shrinkage(self) -> dict[str, float]:
        """Per rate that varies by class: the pull towards the skill, in answers."""
        strengths = enumerate(self.setup.strengths.tolist())
        return {
            RATES[rate]: strength
            for rate, strength in strengths
            if self.rates.variants[PART_OF[rate]]
        }

    @lazy
    def _flags(self) -> flags.Flags:
        rules, in_classes = self.setup.rules, np.zeros(len(self.rates.skills), bool)
        for number, variant in enumerate(self.rates.variants):
            if variant:
                in_classes[
                    variant.classes.skills[flags.any_of(self._class_flags(number, variant))]
                ] = True
        outweighed = (
            (rules.prior_strength > self.evidence)
            & (self.evidence >= flags.NO_EVIDENCE)
            & ~rules.fixed
        )
        return {
            UNCONVERGED: ~self.climbs.converged,
            **evidence_flags(self.checks, self.sizes),
            **mastery_flags(self.rates.values, rules, *self._after_runs),
            **flags.rate_flags(self.rates.values.T[: len(rules.rates)], self.evidence, rules),
            DISAGREE: self.climbs.disagreement > WIDE_GAP,
            IN_CLASSES: in_classes,
            **dict(zip(map(MOSTLY_PRIOR.of, rules.rates), outweighed, strict=True)),
        }

    def _class_flags(self, number: int, variant: Variant) -> flags.Flags:
        """A class is judged by its skill's rules and, for the other rates, its skill's values."""
        part, skills = PARTS[number], variant.classes.skills
        values = self.rates.values[skills]
        values[:, part.rates] = variant.values
        evidence = np.array(
            [
                trials if rate in part.rates else np.ones(len(skills))
                for rate, trials in enumerate(self.trials)
            ]
        )
        found = flags.rate_flags(
            values.T[: len(evidence)], evidence, self.setup.rules.take(np.s_[:, skills])
        )
        # The one flag that names no rate is about guess and slip together.
        return {flag: row for flag, row in found.items() if (flag.rate or "slip") in part.names}

    @table
    def skills(self) -> pd.DataFrame:
        """Indexed by skill: the rates, the size of its data, and flags that give doubts."""
        return self._rate_table().assign(
            students=self.sizes.students, answers=self.sizes.answers, flags=flags.join(self._flags)
        )

    def _class_table(self, number: int) -> pd.DataFrame | None:
        frame, variant = super()._class_table(number), self.rates.variants[number]
        if frame is None or variant is None:
            return None
        return frame.assign(flags=flags.join(self._class_flags(number, variant)))
