"""The public model and fit, which add the verbs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import positions
from knowstate.bkt import prediction, storage, verdict
from knowstate.bkt.advice import Advising
from knowstate.bkt.bootstrap import Bootstrap, bootstrap
from knowstate.bkt.estimate import Estimate
from knowstate.bkt.evaluation import Evaluation, evaluate
from knowstate.bkt.family import Family, family_of
from knowstate.bkt.tracker import Tracker
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.options.bkt import BootstrapOptions
from knowstate.options.declare import takes
from knowstate.options.reading import Source
from knowstate.output import schema
from knowstate.output.plots import bkt as plots
from knowstate.output.report import Appendix
from knowstate.output.results import lazy
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(Advising):
    """Rates per skill, which predict, evaluate, simulate and track.

    A skill that the model lacks gets `fallback`. An item, resource or group that it lacks gets the
    rates of its skill.
    """

    def predict(self, log: Source, *, smoothed: bool = False) -> pd.DataFrame:
        """A row per row of the log, in its order and with a DataFrame's own index.

        It has the `student`, the `skill` and the source's `row`, counted from 0. `known_before` and
        `p_correct` use earlier answers only. `known_after` takes in the row's answer, and
        `known_next` the practice too. With `smoothed`, `known_smoothed` is the chance that the
        skill was known at the row, given the student's whole history.

        `result.attrs["unseen"]` counts the rows that fell back.
        """
        return prediction.apply(self.rates, log).predictions(smoothed)

    def mastery(self, log: Source) -> pd.DataFrame:
        """Per student and skill: `mastery` after the last of so many `practices`."""
        return prediction.apply(self.rates, log).mastery()

    def evaluate(self, log: Source) -> Evaluation:
        """Score each answer's prediction from the answers before it."""
        applied = prediction.apply(self.rates, log)
        places = positions(applied.log.skill.labels, self.rates.skills)
        parameters = np.append(self._parameters_per_skill(), 0)[places]
        return evaluate(applied.log, applied.forecasts(), applied.unseen, parameters)

    def simulate(
        self,
        design: Source = None,
        *,
        students: int | None = None,
        practices: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """New answers to the rows of the log `design`, and whether the skill was `known` at each.

        Without a design, each of `students` (100) has `practices` (10) on every skill.
        """
        design = prediction.design_for(self.rates, design, students, practices)
        return prediction.simulate(self.rates, design, seed)

    def tracker(self, log: Source = None) -> Tracker[Self]:
        """Live mastery per student and skill, starting after `log` if that is given."""
        tracker = Tracker(self)
        return tracker if log is None else tracker._start_after(log)

    @property
    def _columns(self) -> tuple[str, ...]:
        return tuple(filter(None, self.rates.columns))

    def identifiability(
        self, skill: object, log: Source = None, *, threshold: float = 0.95
    ) -> Family:
        """The models with the same performance curve as a skill, and how likely each is on `log`.

        A fit uses the log that it was fitted to, unless it was loaded from a file.
        """
        return family_of(self, skill, self._log(log), limits.number("threshold", threshold))

    def _log(self, log: Source) -> Log | None:
        return None if log is None else read_log(log)

    def plot_performance(self, log: Source = None, skills: object = None) -> "Figure":
        """Observed against fitted performance; by default of the 6 skills with most answers."""
        if (log := self._log(log)) is None:
            raise InputError("this model holds no answers; pass the log")
        return self.evaluate(log).plot_performance(skills)

    def _stored(self) -> Any:
        return storage.store_model(self.rates, self.notes)

    @classmethod
    def _restored(cls, saved: Any) -> Self:
        return cls._holding(rates=storage.restore_rates(saved), notes=saved.notes)


class Fit(Estimate, Model):
    """A fitted model, as `knowstate.bkt.fit` returns it."""

    def _log(self, log: Source) -> Log | None:
        return self.log if log is None else super()._log(log)

    @takes(BootstrapOptions)
    def bootstrap(self, options: BootstrapOptions) -> Bootstrap:
        """Standard errors and intervals, from draws of the posterior."""
        return bootstrap(self, self._log(options.log), options)

    def plot_parameters(self) -> "Figure":
        """The spread of each rate over the skills, with its prior."""
        return plots.plot_parameters(
            self.skills[list(self.setup.rules.rates)], self._shared_priors()
        )

    def describe(self) -> Summary:
        return verdict.describe(self)

    def to_dict(self) -> dict[str, Any]:
        found = self._fields(
            "log_likelihood converged stop_reason parameters aic bic priors shrinkage skills "
            "by_item by_resource by_group"
        )
        read = self.log and {**self.log.counts(), "dropped": self.log.dropped}
        return found | {"log": read, "verdict": self.describe().verdict}

    def _figures(self) -> dict[str, "Figure"]:
        return verdict.skill_figures(self, self.plot_parameters(), self._on_own_log)

    @lazy
    def _on_own_log(self) -> Evaluation | None:
        return None if self.log is None else self.evaluate(self.log)

    def _appendix(self) -> Appendix:
        return self._on_own_log._appendix() if self._on_own_log else Appendix()

    def _settings(self) -> Mapping[str, str]:
        return dict(self.setup.settings)

    def _stored(self) -> schema.BktFit:
        return storage.store_fit(self)

    @classmethod
    def _restored(cls, saved: schema.BktFit) -> Self:
        return cls._holding(**storage.restore_fit(saved))
