"""Priors for tracing: presets, and priors learned from the spread of many skills."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, positions, require_distinct
from knowstate.bkt.rate_tables import open_by_skill, skills_of
from knowstate.data.logs.layouts import PLAIN
from knowstate.estimation.rules import Prior
from knowstate.tables.numbers import read_numbers

#: Beck and Chang's (2007). Their guess suits speech recognition and harms most other data.
BECK_CHANG: Mapping[str, Prior] = {
    "initial": Prior(9, 6),
    "learn": Prior(2, 9),
    "guess": Prior(19, 9),
    "slip": Prior(1, 15),
}
#: Where learned priors start, and what they stay when skills are few.
WEAK: Mapping[str, Prior] = {
    "initial": Prior(1, 1),
    "learn": Prior(1, 3),
    "guess": Prior(1, 3),
    "slip": Prior(1, 5),
    "forget": Prior(1, 19),
}


BY_NAME = {"learned": WEAK, "none": None, "weak": WEAK, "beck-chang": BECK_CHANG}

#: With fewer, no priors are learned.
FEWEST_SKILLS = 10
MOST_COVARIATES = 20


def read_covariates(given: Any, skills: pd.Index) -> Array:
    """Skills x covariates. Those of skills that the log lacks are left out."""
    if isinstance(given, pd.Series) or (
        isinstance(given, Mapping) and not any(map(np.iterable, given.values()))
    ):
        given = pd.Series(given, name="covariate").to_frame()
    cells = open_by_skill(pd.DataFrame(given) if isinstance(given, Mapping) else given)
    place = cells.require(*PLAIN.skill)
    labels = skills_of(cells)
    require_distinct(labels, "skill", cells.source)
    if (rows := positions(skills, labels)).min() < 0:
        raise InputError(f"covariates lacks the skill {listing(skills[rows < 0])}")
    others = [other for other in range(len(cells.names)) if other != place]
    limits.whole("the number of covariates", len(others), 1, MOST_COVARIATES)
    return np.column_stack([read_numbers(cells, other, least=-1e15) for other in others])[rows]


def design_of(answers: Array, covariates: Array | None) -> Array:
    """Skills x the terms of a prior's mean: 1, then size and any covariates in standard units."""
    terms = np.column_stack([np.log1p(answers), *([] if covariates is None else [covariates])])
    ordered = np.sort(terms, axis=0)  # The sums must not depend on the skills' names.
    # Sizes that hardly differ must not be blown up into a covariate.
    spreads = np.maximum(ordered.std(axis=0), [1, *1e-9 * np.abs(ordered[-1, 1:]) + 1e-300])
    return np.column_stack([np.ones(len(terms)), (terms - ordered.mean(axis=0)) / spreads])
