"""The public fit of individual tracing, which adds the verbs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, counted
from knowstate.base.labels import positions
from knowstate.bkt.advice import Advising
from knowstate.bkt.checks import MASTERY
from knowstate.bkt.evaluation import Evaluation, evaluate
from knowstate.bkt.individual import storage
from knowstate.bkt.individual.estimate import (
    INDIVIDUAL_KINDS,
    IndividualEstimate,
    with_interval,
)
from knowstate.bkt.individual.tracker import IndividualTracker
from knowstate.bkt.prediction import design_for, mastery_table, with_labels
from knowstate.bkt.verdict import HOLD_OUT, judge_skills, skill_figures
from knowstate.data.logs.log import Log
from knowstate.estimation import flags
from knowstate.options.reading import Source
from knowstate.output import schema
from knowstate.output.plots import bkt as plots
from knowstate.output.report import Appendix
from knowstate.output.results import lazy
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class IndividualFit(IndividualEstimate, Advising):
    """A fitted model, as `knowstate.bkt.fit_individual` returns it.

    A new student starts from the spread of all abilities. A new skill or item is an average one.
    """

    def predict(self, log: Source) -> pd.DataFrame:
        """A row per row of the log, in its order and with a DataFrame's own index.

        It has the `student`, the `skill` and the source's `row`, counted from 0. `known_before` and
        `p_correct` use earlier answers only. `known_after` takes in the row's answer, and
        `known_next` the practice too.

        `result.attrs["unseen"]` counts the rows that fell back.
        """
        applied = self._apply(log)
        return with_labels(self._predictions(applied), applied.log)

    def mastery(self, log: Source) -> pd.DataFrame:
        """Per student and skill: `mastery` just after the last of so many `practices`."""
        applied = self._apply(log)
        log, known = applied.log, self._predictions(applied)["known_next"].to_numpy()
        places = pd.Series(replace(log, order=applied.rows.order).histories().places().astype(int))
        last = places.groupby([log.student.codes, log.skill.codes]).idxmax().to_numpy()
        return mastery_table(log, last, known[last], places.to_numpy()[last] + 1, applied.unseen)

    def abilities(self, log: Source = None, *, level: float = 0.95) -> pd.DataFrame:
        """Indexed by student: `ability` over all their answers, in SDs, with its interval."""
        applied = self._apply(self._log(log))
        frame = pd.DataFrame(
            self.core.abilities(applied.rows), applied.log.student.labels.rename("student")
        )
        return with_interval(frame, "ability", level)

    def evaluate(self, log: Source) -> Evaluation:
        """Score each answer's prediction from the answers before it."""
        applied, answers = self._apply(log), self.evidence.sizes.answers
        # The skills share the parameters by their sizes.
        shares = np.append(answers / answers.sum(), 0)[
            positions(applied.log.skill.labels, self.rates.skills)
        ]
        return evaluate(
            applied.log, self._forecasts(applied), applied.unseen, self.parameters * shares
        )

    @property
    def _columns(self) -> tuple[str, ...]:
        return self.features

    def simulate(
        self,
        design: Source = None,
        *,
        students: int | None = None,
        practices: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """New answers to the rows of the log `design`, with the `known` and `ability` behind each.

        Without a design, each of `students` (100) has `practices` (10) on every skill.
        """
        log, rows, *_ = self._apply(design_for(self.rates, design, students, practices))
        drawn = self.core.simulate(rows, limits.seed_of(seed))
        frame = replace(log, correct=drawn.pop("correct"), order=rows.order).to_frame()
        if rows.seconds is not None:
            frame = frame.drop(columns="order", errors="ignore").assign(timestamp=rows.seconds)
        return frame.assign(**drawn | dict(zip(self.features, rows.given.T, strict=True)))

    def tracker(self, log: Source = None) -> "IndividualTracker[Self]":
        """Live mastery per student and skill, starting after `log` if that is given."""
        tracker = IndividualTracker(self)
        return tracker if log is None else tracker._after(log)

    def _log(self, log: Source) -> Source:
        if log is None and not isinstance(self.source, Log):
            raise InputError("a saved fit holds no answers; pass the log")
        return self.source if log is None else log

    def plot_performance(self, log: Source = None, skills: object = None) -> "Figure":
        """Observed against fitted performance; by default of the 6 skills with most answers."""
        return self.evaluate(self._log(log)).plot_performance(skills)

    def plot_parameters(self) -> "Figure":
        """The spread of each rate over the skills."""
        return plots.plot_parameters(self._rate_table(), {})

    def describe(self) -> Summary:
        skills, leading = self.skills, flags.leading(self._flags, INDIVIDUAL_KINDS)
        facts = {
            "skills": len(skills),
            "items": len(self.item_labels),
            "answers": self.answers,
            "log-likelihood": self.log_likelihood,
            "effective parameters": round(self.parameters),
            "AIC": self.aic,
            "BIC": self.bic,
            "drift per answer": self.drift,
            "search": self.stop_reason,
        }
        lines = judge_skills(leading, skills.index, INDIVIDUAL_KINDS)
        answers, right = self.evidence.after_mastery.sum(axis=0)
        if answers:
            lines.append(
                f"Of the {counted(answers, 'answer')} given with mastery of {MASTERY} or more, "
                f"{right / answers:.0%} were right."
            )
        tables = {
            "Effects of one SD on each rate's logit": self.effects,
            "Skills, for an average student and item": skills.drop(columns="flags").assign(
                doubt=flags.join(leading)
            ),
        }
        if len(self.item_labels):
            tables["Items, hardest first"] = self.items.sort_values("difficulty", ascending=False)
        return Summary("Individual tracing", facts, [*lines, HOLD_OUT, *self.notes], tables)

    def to_dict(self) -> dict[str, Any]:
        found = self._fields(
            "log_likelihood converged stop_reason parameters aic bic drift effects skills items"
        )
        return found | {"verdict": self.describe().verdict}

    def _figures(self) -> dict[str, "Figure"]:
        return skill_figures(self, self.plot_parameters(), self._on_own_log)

    @lazy
    def _on_own_log(self) -> Evaluation | None:
        return self.evaluate(self.source) if isinstance(self.source, Log) else None

    def _appendix(self) -> Appendix:
        return self._on_own_log._appendix() if self._on_own_log else Appendix()

    def _settings(self) -> Mapping[str, str]:
        return dict(self.settings)

    def _stored(self) -> schema.IndividualFit:
        return storage.store(self)

    @classmethod
    def _restored(cls, saved: schema.IndividualFit) -> Self:
        return cls._holding(**storage.restore(saved))
