"""Draws from a fit's posterior, and the shares of skills and profiles that they give."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.bitsets import BitSets
from knowstate.base.labels import Array, index_of
from knowstate.blim.estimate import Estimate
from knowstate.data.responses.responses import Responses

#: Only the commonest profiles get intervals.
MOST_PROFILES = 256


def effective(responses: Responses) -> _core.Prepared:
    """The patterns, counted as the equally weighted students who would tell as much."""
    if responses.weights is None:
        return responses.prepared
    counts = responses.weighted_counts
    for rows in responses.members:
        counts[rows] *= counts[rows].sum() / (counts @ (rows * responses.weights))
    return responses.counted_as(counts)


def draw(
    fit: Estimate,
    watched_rates: Array,
    seed: int,
    features: Array | None = None,
    watched_features: int = 0,
) -> tuple[Array, Array]:
    """Values x draws, and how many independent draws each value's are worth.

    The values are the rates and then, per group, the share with each of `features` (a column for
    each), and with each skill if there are curves.
    """
    features = np.zeros((len(fit.structure), 0), bool) if features is None else features
    curves, groups = fit.population.curves, len(fit.population.probabilities)
    watched = np.zeros(len(fit.all_rates), bool)
    watched[: len(watched_rates)] = watched_rates
    of_group = np.arange(features.shape[1]) < (watched_features if curves is None else 0)
    if curves is not None:
        of_group = np.append(of_group, np.full(curves.shape[1] // 2, watched_features > 0))
    found = effective(fit.responses).sample(
        fit.candidate, BitSets.pack(features), np.append(watched, np.tile(of_group, groups)), seed
    )
    return found["values"].T, found["independent"]


def _interval(estimate: Array, least: Array, most: Array) -> dict[str, Array]:
    low, high = (
        np.quantile(least, 0.025, axis=-1, method="weibull"),
        np.quantile(most, 0.975, axis=-1, method="weibull"),
    )
    return {"low": np.minimum(low, estimate), "high": np.maximum(high, estimate)}


def fitted_shares(fit: Estimate, within: list[Array]) -> tuple[Array, Array]:
    """Each group's size, and its share with each feature. `within` has its states x features."""
    sizes = [fit.responses.weighted_counts @ rows for rows in fit.responses.members]
    groups = zip(fit.population.probabilities, within, strict=True)
    return np.array(sizes), np.array([own @ features for own, features in groups])


class Shares(NamedTuple):
    """Of the students with each skill or, in a structure without skills, each item."""

    labels: pd.Index
    groups: tuple[Any, ...]
    sizes: Array
    #: Groups x skills; then with draws, of those who have it for certain and who may have it.
    estimates: Array
    least: Array
    most: Array
    #: The commonest states, and groups x those x draws.
    states: Array
    profiles: Array

    @classmethod
    def of(cls, fit: Estimate) -> "Shares":
        structure, skills, population = fit.structure, fit.structure.skills, fit.population
        sets = (skills.certain, skills.possible) if skills else (structure.bits,) * 2
        certain, possible = (each.unpack() for each in sets)
        within = fit.skills_in_states if skills else [certain] * len(population.probabilities)
        states, count = (
            np.argsort(-fit.probability, kind="stable")[:MOST_PROFILES],
            certain.shape[1],
        )
        features = np.hstack([certain, possible, np.arange(len(structure))[:, None] == states])
        values, _ = draw(fit, np.zeros(0), fit.setup.search.seed, features, 2 * count)
        by_group = values[len(fit.all_rates) :].reshape(len(within), -1, values.shape[1])
        least, most, profiles, modelled = np.split(
            by_group, [count, 2 * count, features.shape[1]], axis=1
        )
        if population.curves is not None:
            least = most = modelled
        return cls(
            index_of(skills.names, "skill") if skills else index_of(structure.items, "item"),
            population.groups,
            *fitted_shares(fit, within),
            least,
            most,
            states,
            profiles,
        )

    def _pooled(self, values: Array) -> Array:
        return np.average(values, 0, self.sizes)

    def overall(self) -> pd.DataFrame:
        share, least, most = map(self._pooled, (self.estimates, self.least, self.most))
        return pd.DataFrame({"share": share, **_interval(share, least, most)}, self.labels)

    def of_profiles(self, probability: Array) -> pd.DataFrame:
        share, draws = probability[self.states], self._pooled(self.profiles)
        return pd.DataFrame(
            {"share": share, **_interval(share, draws, draws)}, pd.Index(self.states, name="state")
        )

    def by_group(self) -> pd.DataFrame:
        columns = {"share": self.estimates, **_interval(self.estimates, self.least, self.most)}
        rows = pd.MultiIndex.from_product(
            [self.groups, self.labels], names=["group", self.labels.name]
        )
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, rows)

    def differences(self) -> pd.DataFrame:
        from scipy.special import ndtr

        parts = {}
        for first, second in combinations(range(len(self.groups)), 2):
            gap = self.estimates[second] - self.estimates[first]
            least, most = (
                self.least[second] - self.most[first],
                self.most[second] - self.least[first],
            )
            scores = [
                own.mean(axis=1) / np.maximum(own.std(axis=1), 1e-9) for own in (least, -most)
            ]
            p_value = np.minimum(2 * ndtr(-np.maximum(*scores)), 1)
            columns = {"difference": gap, **_interval(gap, least, most), "p_value": p_value}
            parts[self.groups[second], self.groups[first]] = pd.DataFrame(columns, self.labels)
        frame = pd.concat(parts, names=["group", "minus"])
        return frame.assign(clear=frame["p_value"] * len(frame) <= 0.05)
