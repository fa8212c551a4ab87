"""The models that share a skill's performance curve, and how far the data tell them apart."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, positions
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.problem import Problem
from knowstate.bkt.rates import GUESS, PARTS, RATES, SLIP, practice_to_mastery
from knowstate.data.logs.log import Log
from knowstate.estimation.rules import make_rules
from knowstate.options.fitting import Constraints
from knowstate.output.plots import bkt as plots
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Half the 95% point of chi-square with one degree of freedom.
NOT_REJECTED = 1.92


@immutable
class Family(Result):
    """Models whose mean performance is the same at every practice, from low guess to high."""

    skill: Any
    threshold: float
    #: The skill's own rates, and members x `RATES`.
    own: Array
    members: Array
    #: Per member; None without a log.
    log_likelihoods: Array | None
    ignores_classes: bool

    def member(self, guess: float) -> pd.Series:
        """The member with this guess rate."""
        rates = _members(self.own, np.array([limits.number("guess", guess)]))
        if not len(rates):
            raise InputError(
                f"no model with this curve has a guess of {guess!r}; they have "
                f"{self.members[0, GUESS]:.3f} to {self.members[-1, GUESS]:.3f}"
            )
        return self._frame(rates).iloc[0]

    def _frame(self, members: Array) -> pd.DataFrame:
        initial, learn, guess, slip, forget = members.T
        first = initial * (1 - slip) + (1 - initial) * guess
        known = np.divide(initial * (1 - slip), first, np.ones(len(first)), where=first > 0)
        known = known * (1 - forget) + (1 - known) * learn
        return pd.DataFrame(members, columns=RATES).assign(
            practice_to_mastery=practice_to_mastery(initial, learn, forget, self.threshold),
            p_right_after_right=guess + known * (1 - slip - guess),
        )

    @table
    def table(self) -> pd.DataFrame:
        """Each member's rates and practice to mastery; with a log, whether it is `plausible`."""
        frame = self._frame(self.members)
        if (logs := self.log_likelihoods) is None:
            return frame
        return frame.assign(log_likelihood=logs, plausible=logs >= logs.max() - NOT_REJECTED)

    @property
    def practice_range(self) -> tuple[float, float]:
        """The least and most practice to mastery among the members that the data do not reject."""
        frame = self.table
        practices = frame["practice_to_mastery"][frame.get("plausible", slice(None))]
        return float(practices.min()), float(practices.max())

    def plot_curves(self) -> "Figure":
        """The one performance curve, and the learning curves of three members."""
        picked = self.table.iloc[[0, len(self.members) // 2, -1]].drop_duplicates("guess")
        names = [f"guess {row.guess:.3g}, initial {row.initial:.3g}" for row in picked.itertuples()]
        members = picked.set_axis(names)[lambda frame: ~frame.index.duplicated()]
        return Parameters(members).plot_learning(practices=40)

    def plot_likelihood(self) -> "Figure":
        """The likelihood and the practice to mastery along the family."""
        return plots.plot_family(self.table, self.own[GUESS], NOT_REJECTED)

    def describe(self) -> Summary:
        low, high = self.practice_range
        source = (
            "The curve alone leaves"
            if self.log_likelihoods is None
            else "Along this family, whole histories leave"
        )
        verdict = [
            f"{source} {low:g} to {high:g} practices to reach mastery of {self.threshold:g}."
        ]
        if self.ignores_classes:
            verdict.append(
                "This uses the skill's pooled rates, and ignores how they vary by class."
            )
        shown = self.table.iloc[np.unique(np.linspace(0, len(self.members) - 1, 11).astype(int))]
        return Summary(
            f"Models with the performance curve of skill {listing([self.skill])}",
            {},
            verdict,
            {"Some members": shown},
        )


def _members(own: Array, guesses: Array) -> Array:
    """Keeps the curve's start, its end and its rate of approach, and with them all of it."""
    initial, learn, guess, slip, forget = own
    change = learn + forget
    plateau = learn / change if change else initial
    first, last = (guess + known * (1 - slip - guess) for known in (initial, plateau))
    with np.errstate(divide="ignore", invalid="ignore"):
        initials, plateaus = ((level - guesses) / (1 - slip - guesses) for level in (first, last))
    learns = change * plateaus if forget else np.full(len(guesses), learn)
    members = np.column_stack(
        [initials, learns, guesses, np.full(len(guesses), slip), change - learns]
    )
    members[guesses == guess] = own
    return members[((members > -1e-12) & (members < 1 + 1e-12)).all(axis=1)].clip(0, 1)


def family_of(model: Parameters, skill: Any, log: Log | None, threshold: float) -> Family:
    [place] = model._places([skill])
    own = model.rates.values[place]
    members = _members(own, np.union1d(np.linspace(0, 1, 1001), own[GUESS]))
    members = members[(members[:, GUESS] + own[SLIP] < 1) == (own[GUESS] + own[SLIP] < 1)]
    lower, upper = model._bounds(place)
    members = members[((members >= lower - 1e-9) & (members <= upper + 1e-9)).all(axis=1)]
    family = Family(skill, threshold, own, members, None, any(model.rates.variants))
    if log is None:
        return family
    [code] = positions([skill], log.skill.labels)
    if code < 0:
        raise InputError(f"the log has no answers on skill {listing([skill])}")
    rules = make_rules(RATES, [skill], "skill", Constraints(monotone=False))
    problem = Problem(log.take(np.flatnonzero(log.skill.codes == code)), rules, [None] * len(PARTS))
    return replace(family, log_likelihoods=problem.tracing.log_likelihoods(members))
