"""The estimates of individual tracing, with their statistics and flags."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.labels import Array
from knowstate.bkt.checks import (
    KINDS,
    MASTERY,
    MISFIT,
    RUN,
    UNCONVERGED,
    Checks,
    Sizes,
    evidence_flags,
    mastery_flags,
)
from knowstate.bkt.individual.logits import Logits
from knowstate.bkt.individual.rows import Rows, among, items_of
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.prediction import Forecasts, require_some_skills, rows_to_predict
from knowstate.bkt.rates import FORGET, RATES, Rates
from knowstate.data.logs.log import Log
from knowstate.data.logs.timeline import seconds_of, with_twins_joined
from knowstate.estimation import flags
from knowstate.estimation.criteria import Criteria, Maximised
from knowstate.estimation.rules import make_rules
from knowstate.options.fitting import Constraints
from knowstate.options.reading import Source
from knowstate.output.results import immutable, lazy, table
from knowstate.tables.answers import NO_ANSWER

#: Mastery is hollow if the share of right answers after it is clearly below this.
SUCCESS = 0.7
HOLLOW = flags.Flag(
    "mastery is hollow", f"under {SUCCESS:.0%} of the answers after mastery are right"
)
#: The flags of plain tracing that can occur, and that one.
INDIVIDUAL_KINDS = (*KINDS[: KINDS.index(MISFIT) + 1], HOLLOW, *KINDS[KINDS.index(MISFIT) + 1 :])


class Evidence(NamedTuple):
    """Per skill, what the fitted answers say of the fit."""

    sizes: Sizes
    checks: Checks
    #: Skills x (answers given after mastery, right ones among them).
    after_mastery: Array
    #: A row for each skill and item that occurred together.
    pairs: Array


class Applied(NamedTuple):
    log: Log
    rows: Rows
    new_skills: list[str]
    new_items: list[str]
    #: The rows that fall back, by what the model or the log lacks for them.
    unseen: dict[str, int]


def with_interval(frame: pd.DataFrame, column: str, level: float) -> pd.DataFrame:
    margin = (
        NormalDist().inv_cdf((1 + limits.number("level", level, 0, 1 - 1e-9)) / 2) * frame["se"]
    )
    return frame.assign(low=frame[column] - margin, high=frame[column] + margin)


@immutable
class IndividualEstimate(Parameters, Maximised):
    """Its `rates` are those of an average student on an average item, after the usual gap."""

    _is_individual = True

    logits: Logits
    item_labels: pd.Index
    #: The user's.
    features: tuple[str, ...]
    #: Skills and items x rates: the SD of their effects.
    spreads: Array
    difficulty_errors: Array
    #: Skills x rates.
    rate_errors: Array
    #: With an answer on several skills scored once.
    log_likelihood: float
    answers: int
    #: Each counts by how far the data, and not its prior, determine it.
    parameters: float
    iterations: int
    stop_reason: str
    settings: tuple[tuple[str, str], ...]
    #: Whether rows that differ only in their skill are one answer, as in the fitted log.
    joins_twins: bool
    #: A fit holds its log, or else what that showed.
    source: Log | Evidence

    @lazy
    def core(self) -> _core.Individual:
        return _core.Individual(self.logits)

    @property
    def drift(self) -> float:
        """The chance, at each answer, that a student's ability is drawn afresh."""
        return self.logits.drift

    def _criteria(self) -> Criteria:
        return Criteria(self.log_likelihood, self.parameters, self.answers)

    def _without_log(self) -> Self:
        return replace(self, source=self.evidence)

    def _apply(self, source: Source, *, is_fold: bool = False) -> Applied:
        log = rows_to_predict(source)
        seconds = seconds_of(log)
        if self.joins_twins:
            log = with_twins_joined(log, seconds)
        skills, new_skills = among(log.skill, self.rates.skills)
        require_some_skills(
            self.rates.skills, log, len(new_skills) == len(log.skill.labels) and not is_fold
        )
        unseen, items = {"skill": int((skills >= len(self.rates.skills)).sum())}, None
        new_items: list[str] = []
        if len(self.item_labels):
            if column := items_of(log):
                items, new_items = among(column, self.item_labels)
            unseen["item"] = (
                len(log)
                if items is None
                else int(((items < 0) | (items >= len(self.item_labels))).sum())
            )
        rows = Rows.of(log, skills, items, seconds, self.features)
        if (
            rows.seconds is None
            and self.logits.features[_core.FEATURES.index("time since the last answer")].any()
        ):
            unseen["time"] = len(log)
        return Applied(
            log,
            rows,
            new_skills,
            new_items,
            {kind: count for kind, count in unseen.items() if count},
        )

    def _predictions(self, applied: Applied) -> pd.DataFrame:
        found = self.core.predict(applied.rows)
        frame = pd.DataFrame(
            found["values"].astype(float), applied.log.index, found["columns"], copy=False
        )
        frame.attrs["unseen"] = applied.unseen
        return frame

    def _forecasts(self, applied: Applied) -> Forecasts:
        found = self.core.predict(applied.rows)
        return Forecasts.of(found["values"].astype(float), found["columns"])

    @lazy
    def evidence(self) -> Evidence:
        if isinstance(log := self.source, Evidence):
            return log
        applied, histories = self._apply(log), log.histories()
        forecasts = self._forecasts(applied)
        checks = histories.check_predictions(log.correct, forecasts.chances)
        mastered = (forecasts.known_before >= MASTERY) & (log.correct != NO_ANSWER)
        counts = [
            np.bincount(log.skill.codes[rows], minlength=len(self.rates.skills))
            for rows in (mastered, mastered & (log.correct == 1))
        ]
        checks["standard_errors"] = self.rate_errors
        skills, items = applied.rows.skill.astype(np.int64), applied.rows.item
        pairs = (
            skills[:0] if items is None else np.sort(pd.unique((skills << 32 | items)[items >= 0]))
        )
        return Evidence(
            Sizes(**histories.sizes(log.correct)),
            Checks(**checks),
            np.column_stack(counts),
            np.column_stack(np.divmod(pairs, 2**32)),
        )

    def _items_of_skills(self) -> Iterable[tuple[int, Any]]:
        skills, items = self.evidence.pairs.T
        return zip(skills, self.item_labels[items].tolist(), strict=True)

    @lazy
    def _after_runs(self) -> tuple[Array, Array]:
        return self._after_run(0), self._after_run(1)

    def _after_run(self, correct: int) -> Array:
        """Per skill, a new student's mastery after a run of this answer on average items."""
        skills = np.arange(len(self.rates.skills), dtype=np.uint32).repeat(RUN)
        answers, given = (
            np.full(len(skills), correct, np.int8),
            np.empty((len(skills), 0), np.float32),
        )
        found = self.core.predict(Rows(skills, skills, None, answers, None, None, None, given))
        return found["values"][RUN - 1 :: RUN, found["columns"].index("known_next")]

    @lazy
    def _flags(self) -> flags.Flags:
        (sizes, checks, after_mastery, _), values = self.evidence, self.rates.values
        caps = Constraints(max_slip=self.logits.max_slip, max_guess=self.logits.max_guess)
        rules = make_rules(RATES[:FORGET], self.rates.skills, "skill", caps)
        answers, right = after_mastery.T
        return {
            UNCONVERGED: np.full(len(values), not self.converged),
            **evidence_flags(checks, sizes),
            HOLLOW: right < SUCCESS * answers - 2 * np.sqrt(answers * SUCCESS * (1 - SUCCESS)),
            **mastery_flags(values, rules, *self._after_runs),
            **flags.rate_flags(values.T[:FORGET], sizes.answers * np.ones_like(rules.lower), rules),
        }

    @table
    def skills(self) -> pd.DataFrame:
        """Indexed by skill: an average student's rates, the size of its data, and its flags."""
        sizes = self.evidence.sizes
        return self._rate_table().assign(
            students=sizes.students, answers=sizes.answers, flags=flags.join(self._flags)
        )

    @table
    def items(self) -> pd.DataFrame:
        """Indexed by item: `difficulty` with a 95% interval, and its rates in an average skill.

        Difficulty is how much the item lowers the logit of a right first attempt at a skill.
        """
        columns = {"difficulty": self.logits.difficulties(), "se": self.difficulty_errors}
        frame = with_interval(
            pd.DataFrame(columns, self.item_labels.rename("item")), "difficulty", 0.95
        )
        return frame.assign(**dict(zip(RATES, self.logits.item_rates()[:-1].T, strict=True)))

    @table
    def effects(self) -> pd.DataFrame:
        """How far one SD of ability, the skills, the items or a feature moves each logit."""
        skills, items = self.spreads
        rows = np.vstack(
            [
                self.logits.ability,
                skills,
                items if len(self.item_labels) else 0 * items,
                self.logits.features,
            ]
        )
        names = pd.Index(
            ["ability", "skills", "items", *_core.FEATURES, *self.features], name="effect"
        )
        return pd.DataFrame(rows, names, RATES)[rows.any(axis=1)]


def typical_rates(logits: Logits, skills: pd.Index) -> Rates:
    rates = logits.skill_rates()
    # The core keeps every rate a little above 0, even without forgetting.
    rates[rates < 1e-8] = 0
    return Rates(skills, rates[:-1], rates[-1])
