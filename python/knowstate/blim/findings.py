"""What a fit says of skills, profiles and groups."""

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option
from knowstate.base.labels import index_of
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.estimate import Estimate
from knowstate.blim.parameters import Undetermined
from knowstate.blim.posterior import Shares, fitted_shares
from knowstate.blim.rules import test_rules
from knowstate.output.results import lazy, table


class Findings(Estimate):
    @lazy
    def _shares(self) -> Shares:
        return Shares.of(self)

    @lazy
    def _diagnosis(self) -> Diagnosis:
        has_answers = (self.responses.answers >= 0).any(axis=1) & (
            self.responses.weighted_counts > 0
        )
        return Diagnosis(self, self.responses.take(has_answers), Undetermined())

    @lazy
    def accuracy(self) -> float:
        """The chance that a student's likeliest state is the true one."""
        found = self._diagnosis._found
        return float(
            np.average(
                found["probability"][found["pattern"]],
                weights=self._diagnosis.responses.weighted_counts,
            )
        )

    @table
    def _skill_estimates(self) -> pd.DataFrame:
        diagnosis, (names, certain, possible, _) = self._diagnosis, self.structure._skills()
        chances = diagnosis._frame(diagnosis._ask(self.skills_in_states), names)
        sizes, shares = fitted_shares(self, self.skills_in_states)
        # As the likeliest state has it.
        called = (
            np.mean(self.skills_in_states, axis=0)[
                diagnosis._found["state"][diagnosis._found["pattern"]]
            ]
            > 0.5
        )
        columns = {
            "share": np.average(shares, 0, sizes),
            "accuracy": np.average(
                np.where(called, chances, 1 - chances), 0, diagnosis.responses.weighted_counts
            ),
        }
        if (curves := self.population.curves) is None:
            columns["undecided"] = self.probability @ (possible.unpack() & ~certain.unpack())
        elif len(curves) == 1:
            columns["slope"], columns["intercept"] = curves.reshape(-1, 2).T
        return pd.DataFrame(columns, index_of(names, "skill"))

    @table
    def skills(self) -> pd.DataFrame:
        """The `share` of students with each skill, its 95% interval, and the `accuracy` of a
        diagnosis.

        The items leave the skill open for the share `undecided`; the interval takes in all of that.
        """
        others = self._skill_estimates.drop(columns="share")
        return self._shares.overall().join(others)

    @table
    def profiles(self) -> pd.DataFrame:
        """The commonest states by their `skills`, with each one's `share` and its 95% interval."""
        self.structure._skills()
        frame = self._shares.of_profiles(self.probability)
        return frame.assign(skills=self.structure.profile_names(frame.index.to_numpy()))

    def _require_groups(self) -> Shares:
        if not self.population.groups:
            raise InputError("this fit has no groups; name their column with ", Option("group"))
        return self._shares

    @table
    def by_group(self) -> pd.DataFrame:
        """Each group's `share` with each skill, or item if there are no skills, and its 95%
        interval.
        """
        return self._require_groups().by_group()

    @table
    def differences(self) -> pd.DataFrame:
        """Between two groups' shares. Each is `clear` by a test that allows for their number."""
        return self._require_groups().differences()

    @table
    def rule_tests(self) -> pd.DataFrame:
        """Per item with several skills: the p-values of DINA and DINO against G-DINA, and the
        simplest `rule` that will do.
        """
        return test_rules(self)
