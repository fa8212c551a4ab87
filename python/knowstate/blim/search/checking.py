"""Which entries of a skill table are probably wrong."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, counted, listing
from knowstate.base.labels import positions
from knowstate.blim.matching import match
from knowstate.blim.search.jobs import MOST_SKILLS, Searcher, Shape
from knowstate.blim.search.proposal import changes_of
from knowstate.data.structures.reading import read_structure
from knowstate.data.structures.structure import Structure
from knowstate.options.blim import ResamplingOptions
from knowstate.options.declare import takes
from knowstate.options.fitting import settings_of
from knowstate.options.reading import ResponseOptions, Source
from knowstate.output.results import Reportable, immutable
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@immutable
class SkillCheck(Reportable):
    """As `knowstate.blim.check_skills` returns it."""

    #: Of the mended table.
    structure: Structure
    _changes: pd.DataFrame
    _table: pd.DataFrame
    students: float
    was_cut_short: bool
    notes: tuple[str, ...]
    settings: tuple[tuple[str, str], ...]

    @property
    def changes(self) -> pd.DataFrame:
        """Each doubtful entry: the log-likelihood that changing it `gain`s, and the `share` of
        resamples that change it too.
        """
        return self._changes.copy()

    @property
    def table(self) -> pd.DataFrame:
        """The mended table, shaped like the given one if that had a column per skill."""
        return self._table.copy()

    def describe(self) -> Summary:
        changes, entries = self._changes, self.structure.skill_table().size
        verdict = [
            "The answers give no reason to change any entry. With few students, that says little."
        ]
        if len(changes):
            verdict = [
                f"{len(changes):,} of {entries:,} entries are probably wrong under DINA, in "
                f"{counted(changes['item'].nunique(), 'item')} "
                f"({listing(changes['item'].unique())}).",
                "Read those items before you change them: an item that follows another rule can "
                "look the same.",
            ]
        if self.was_cut_short:
            verdict.append("The search was cut short, so it may have missed some. Raise effort.")
        return Summary(
            "Check of a skill table",
            {"students": round(self.students)},
            [*verdict, *self.notes],
            {"Changes": changes} if len(changes) else {},
        )

    def to_dict(self) -> dict[str, Any]:
        return self._fields("changes table") | {"verdict": self.describe().verdict}

    def _figures(self) -> dict[str, "Figure"]:
        return {}

    def _settings(self) -> Mapping[str, str]:
        return dict(self.settings)


def _like(source: Source, mended: pd.DataFrame) -> pd.DataFrame:
    if isinstance(source, Structure):
        return mended
    if not isinstance(source, pd.DataFrame | np.ndarray):
        return mended.reset_index()
    frame = pd.DataFrame(source, copy=True)
    places = positions(mended.columns, frame.columns)
    if places.min() < 0 or len(frame) != len(mended):
        return mended.reset_index()
    for place, (_, column) in zip(places, mended.items(), strict=True):
        dtype = frame.dtypes.iloc[place]
        frame.isetitem(
            place,
            column.to_numpy(dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else int),
        )
    return frame


@takes(ResamplingOptions)
def check_skills(responses: Source, table: Source, options: ResamplingOptions) -> SkillCheck:
    """Find the entries of a skill table that the answers refute under DINA, and mend them.

    An entry changes only if that gains more than chance could give any entry.
    """
    answers, theory = match(
        responses, read_structure(table, kind="skills"), ResponseOptions.of(options)
    )
    given = Shape.of(theory)
    if given.family != "skills":
        raise InputError(
            "a table can be checked only with one row per item, the rule dina and at most "
            f"{MOST_SKILLS} skills"
        )
    searcher = Searcher(
        answers, given, min(max(2000, 4 * len(theory)), limits.MOST["states"]), options
    )
    caps, everyone = (options.max_slip or 1, options.max_guess or 1), searcher.counts
    jobs = [searcher.job("skills", everyone, caps), *searcher.resamples("skills", caps)]
    found, *resampled = searcher.run(jobs)
    mended, rows = found.shape.structure(theory.items, theory.named), found.shape.sets.unpack()

    def log_likelihood(entry: tuple[int, ...] | None) -> float:
        """With an entry put back."""
        members = rows.copy()
        if entry:
            members[entry] ^= True
        return searcher.fit(
            given._replace(sets=BitSets.pack(members)).structure(theory.items, theory.named),
            everyone,
            caps,
        ).log_likelihood

    changes = changes_of(given, found.shape, tuple(each.shape for each in resampled), theory.items)
    entries = map(tuple, np.argwhere(rows != given.sets.unpack()))
    gains = (
        log_likelihood(None) - np.array(list(map(log_likelihood, entries)))
    ) / answers.design_effect
    changes.insert(3, "gain", gains)
    return SkillCheck(
        mended,
        changes.sort_values("gain", ascending=False, kind="stable", ignore_index=True),
        _like(table, mended.skill_table()),
        answers.students,
        found.effort >= options.effort,
        searcher.notes,
        settings_of(options),
    )
