"""The public model and fit, which add the verbs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from knowstate.base import limits
from knowstate.blim import storage, verdict
from knowstate.blim.adaptive import AdaptiveSimulation, AdaptiveTest, simulate_tests
from knowstate.blim.bootstrap import Bootstrap, bootstrap
from knowstate.blim.diagnosis import Diagnosis, diagnose
from knowstate.blim.findings import Findings
from knowstate.blim.parameters import Parameters
from knowstate.blim.relaxation import Relaxation, relax
from knowstate.data.responses.responses import Responses
from knowstate.options.blim import AdaptiveOptions, AdaptiveRun, BootstrapOptions, RelaxOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import Threads
from knowstate.options.reading import Source
from knowstate.output import schema
from knowstate.output.plots import blim as plots
from knowstate.output.report import Appendix
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(Parameters):
    """A knowledge structure with a slip and a guess per item and a probability per state."""

    def simulate(self, students: int, *, seed: int = 0, replicate: int = 0) -> Responses:
        """Complete answers of new students. Each `replicate` of a seed is independent."""
        students = limits.whole("students", students)
        limits.within("students to simulate", students)
        limits.within("numbers in one result", students * len(self.structure.items))
        answers = self.core.simulate(
            students, limits.seed_of(seed), limits.whole("replicate", replicate, 0)
        )
        return Responses(answers, np.ones(students), self.structure.items, self.structure.named)

    @takes(Threads)
    def diagnose(self, responses: Source, options: Threads) -> Diagnosis:
        """What each student knows and is ready to learn. Answers and whole items may be missing."""
        return diagnose(self, responses)

    @takes(AdaptiveOptions)
    def adaptive_test(self, options: AdaptiveOptions) -> AdaptiveTest:
        """A test for one student that ends once a state is as likely as `confidence`."""
        return AdaptiveTest(self, options)

    @takes(AdaptiveRun)
    def simulate_adaptive(self, options: AdaptiveRun) -> AdaptiveSimulation:
        """Test a number of simulated students adaptively, or replay a table of real responses."""
        return simulate_tests(self, options)


class Fit(Findings, Model):
    """A fitted model, as `knowstate.blim.fit` returns it."""

    @takes(BootstrapOptions)
    def bootstrap(self, options: BootstrapOptions) -> Bootstrap:
        """Test whether the structure fits, and give each rate an interval.

        The test simulates from this fit and refits, `replicates` times. Each student keeps their
        missing answers and their weight. The intervals come from the rates' posterior.
        """
        return bootstrap(self, options)

    @takes(RelaxOptions)
    def relax(self, options: RelaxOptions) -> "Relaxation[Fit]":
        """Raise each cap that binds, by `step` at a time, until none binds or it is `ceiling`."""
        return relax(self, options)

    def plot_rates(self) -> "Figure":
        """Each item's slip and guess beside its caps."""
        return plots.plot_rates(self.items, self.setup.rules.upper, self.identification.rates)

    def plot_skills(self) -> "Figure":
        """The share of students with each skill and its interval, by group if there are groups."""
        if not self.population.groups:
            return plots.plot_shares({"all students": self.skills})
        groups = self.by_group
        return plots.plot_shares(
            {
                f"{self.population.column} {group}": groups.loc[group]
                for group in self.population.groups
            }
        )

    def plot_residuals(self) -> "Figure":
        """The residuals of item pairs."""
        return plots.plot_residuals(self.pair_residuals, self.structure.items)

    def describe(self) -> Summary:
        return verdict.describe(self)

    def to_dict(self) -> dict[str, Any]:
        found = self._fields(
            "log_likelihood converged stop_reason iterations g2 x2 parameters rank "
            "degrees_of_freedom aic bic p_value unidentified items states"
        )
        if self._m2_is_quick:
            indices = self._fields("m2 m2_degrees_of_freedom m2_p_value rmsea srmsr")
            found |= {name: value if value == value else None for name, value in indices.items()}
            found["item_fit"] = self.item_fit
        if self.structure.skills:
            found |= self._fields("skills accuracy")
        if self.structure.graded:
            found["chances"] = self.chances
        if self.population.groups:
            found |= self._fields("by_group differences")
        return found | {"students": self.responses.students, "verdict": self.describe().verdict}

    def _figures(self) -> dict[str, "Figure"]:
        figures = {"Slip and guess per item": self.plot_rates()}
        if self.structure.skills:
            figures = {"The share of students with each skill": self.plot_skills(), **figures}
        if len(self.pair_residuals):
            figures["Pairs of items that the structure explains badly"] = self.plot_residuals()
        if len(self.structure) <= 128:
            figures["States, shaded by probability"] = self.plot_states()
        return figures

    def _appendix(self) -> Appendix:
        tables = {"Item fit": self.item_fit}
        if self.structure.skills:
            tables |= {
                "Skills, with 95% intervals": self.skills,
                "Profiles, with 95% intervals": self.profiles,
            }
        if self.population.groups:
            tables["Each group, with 95% intervals"] = self.by_group
        if self.structure.graded:
            tables |= {
                "The chance of a right answer, by the skills held": self.chances,
                "Would a simpler rule do?": self.rule_tests,
            }
        return Appendix(tables=tables)

    def _settings(self) -> Mapping[str, str]:
        return dict(self.setup.settings)

    def _stored(self) -> schema.BlimFit:
        return storage.store(self)

    @classmethod
    def _restored(cls, saved: schema.BlimFit) -> Self:
        return cls._holding(**storage.restore(saved))
