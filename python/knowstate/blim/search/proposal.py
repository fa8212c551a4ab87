"""What a search for a structure found, and how sure that is."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, counted, listing
from knowstate.base.labels import Array, index_of
from knowstate.blim.comparing import compare
from knowstate.blim.comparison import Comparison
from knowstate.blim.search.jobs import Shape
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.structure import Structure
from knowstate.options.reading import Source
from knowstate.output.plots import hasse
from knowstate.output.results import Reportable, immutable, lazy, table
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_STRUCTURE, GIVEN = "no structure", "given"
#: A part is firm if this share of the resamples has it, and a proposal if this share of its parts
#: is.
FIRM = 0.8
#: Students per state; and per item, below which a search finds only the coarsest outline, however
#: stable.
WELL_SAMPLED, STUDENTS_PER_ITEM = 10, 20
PARTS = {"prerequisites": "direct prerequisites", "skills": "entries of 1", "states": "states"}


class Finalist(NamedTuple):
    #: As it was found without the held-out students.
    structure: Structure
    #: Per student: the held-out log-likelihood, or else the score; and the error of its gap to the
    #: best.
    log_likelihood: float
    error: float


@immutable
class Proposal(Reportable):
    """As `knowstate.blim.propose` returns it."""

    #: The best first.
    finalists: Mapping[str, Finalist]
    #: The best, refined on all students; its shape, and those found in the resamples.
    structure: Structure
    shape: Shape | None
    resampled: tuple[Shape, ...]
    given: Shape | None
    held_out: Responses
    students: float
    caps: tuple[float, float]
    was_cut_short: bool
    notes: tuple[str, ...]
    settings: tuple[tuple[str, str], ...]

    @property
    def best(self) -> str:
        return next(iter(self.finalists))

    @property
    def candidates(self) -> dict[str, Structure]:
        return {name: each.structure for name, each in self.finalists.items()} | {
            self.best: self.structure
        }

    @lazy
    def _precedence_shares(self) -> Array:
        items, named = self.structure.items, self.structure.named
        found = [shape.structure(items, named).precedence for shape in self.resampled]
        return np.mean(found, axis=0) if found else np.full((len(items), len(items)), np.nan)

    @table
    def prerequisites(self) -> pd.DataFrame:
        """Each (before, after) of the best: whether it is `direct`, and its `share` of the
        resamples.
        """
        structure, items = self.structure, index_of(self.structure.items)
        before, after = pairs = np.nonzero(structure.precedence & ~np.eye(len(items), dtype=bool))
        rows = pd.MultiIndex.from_arrays([items[before], items[after]], names=["before", "after"])
        direct = set(structure.prerequisites(direct=True))
        return pd.DataFrame(
            {
                "direct": np.array([pair in direct for pair in rows], bool),
                "share": self._precedence_shares[pairs],
            },
            rows,
        )

    @table
    def skill_shares(self) -> pd.DataFrame:
        """Items x skills: the share of the resamples in which the item needs the skill, or its
        nearest match.
        """
        from scipy.optimize import linear_sum_assignment

        own = self.structure.skill_table()
        rows, totals = own.to_numpy(), np.zeros(own.shape)
        for shape in self.resampled:
            other = shape.sets.unpack()
            ours, theirs = (
                (slice(None),) * 2
                if self.given
                else linear_sum_assignment((rows[:, :, None] != other[:, None]).sum(axis=0))
            )
            totals[:, ours] += other[:, theirs]
        return pd.DataFrame(totals / (len(self.resampled) or np.nan), own.index, own.columns)

    @lazy
    def _shares(self) -> Array:
        """Of each of the best's parts."""
        if self.shape is None or not self.resampled:
            return np.empty(0)
        if self.shape.family == "prerequisites":
            return self.prerequisites.query("direct")["share"].to_numpy()
        if self.shape.family == "skills":
            return self.skill_shares.to_numpy()[self.shape.sets.unpack()]
        return np.mean([_among(self.shape, other) for other in self.resampled], axis=0)

    @table
    def changes(self) -> pd.DataFrame:
        """What was added to the `start` and dropped from it, with the `share` of resamples that did
        the same.
        """
        if self.given is None or self.shape is None:
            raise InputError("there are changes only in a search with ", Option("start"))
        return changes_of(self.given, self.shape, self.resampled, self.structure.items)

    @table
    def table(self) -> pd.DataFrame:
        """The finalists, with their log-likelihood per held-out student."""
        rows = {
            name: (len(each), len(each.prerequisites()), *self.finalists[name][1:])
            for name, each in self.candidates.items()
        }
        frame = pd.DataFrame.from_dict(
            rows, orient="index", columns=["states", "prerequisites", "log_likelihood", "se"]
        )
        return frame.rename_axis("candidate")

    def compare(
        self,
        rivals: Mapping[Any, Source] | None = None,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
    ) -> Comparison:
        """Compare any `rivals` with the finalists, as they were found without the held-out
        students, on those.
        """
        if not len(self.held_out):
            raise InputError(
                "no students were held out, and a structure flatters those it came from"
            )
        found = {name: each.structure for name, each in self.finalists.items()}
        return compare(
            self.held_out, {**found, **(rivals or {})}, threads=threads, executor=executor
        )

    def plot_prerequisites(self) -> "Figure":
        """The Hasse diagram of the best, with each edge's share of the resamples."""
        shares = self._precedence_shares if self.resampled else None
        return hasse.plot_prerequisites(self.structure.precedence, self.structure.items, shares)

    def _verdict(self) -> list[str]:
        students = counted(self.students, "student")
        if self.shape is None:
            return [
                "No structure predicts clearly better than independent items. There is none, or "
                f"it takes more than {students} to show it."
            ]
        if self.given:
            lines = [
                f"The answers demand {counted(len(self.changes), 'change')} to the given structure."
                if len(self.changes)
                else "The answers demand no change to the given structure."
            ]
        else:
            kind = {
                "prerequisites": "an order of prerequisites",
                "skills": f"a table of {counted(self.shape.sets.universe, 'skill')}",
                "states": "a free set of states",
            }
            lines = [
                f"The proposal is {kind[self.shape.family]}, with "
                f"{counted(len(self.structure), 'state')}."
            ]
        together = [" = ".join(map(str, each)) for each in self.structure.equivalent_items()]
        if together and self.shape.family == "prerequisites":
            lines.append(
                "Some items are mastered together, so each is listed as a prerequisite of the "
                f"others: {listing(together)}."
            )
        if self.students < STUDENTS_PER_ITEM * len(self.structure.items):
            lines.append(
                f"With {students} it is only a sketch: more would probably show more states, and "
                "fewer prerequisites."
            )
        elif len(shares := self._shares) and not (self.given or self.was_cut_short):
            firm = (
                f"{np.mean(shares >= FIRM):.0%} of its {PARTS[self.shape.family]} recur in "
                f"{FIRM:.0%} of the resamples or more."
            )
            lines.append(
                f"It is firm: {firm}"
                if np.mean(shares >= FIRM) >= FIRM
                else f"Its details are not settled by {students}: only {firm}"
            )
        if self.students < WELL_SAMPLED * len(self.structure):
            lines.append(
                f"There are under {WELL_SAMPLED} students per state, so rare states may be "
                "missing, and a prerequisite that few students break may pass for true."
            )
        if self.was_cut_short:
            lines.append("The search was cut short, so a better one may exist. Raise effort.")
        return [
            *lines,
            "The best that was found need not fit. Next, fit it, ideally to new students.",
        ]

    def describe(self) -> Summary:
        facts = {
            "students": round(self.students),
            "held out": round(self.held_out.students),
            "caps on slip and guess": "{:g}, {:g}".format(*self.caps),
            "resamples": len(self.resampled),
            "best": self.best,
        }
        tables = {
            "Finalists, per held-out student"
            if len(self.held_out)
            else "Finalists, by their score per student": self.table
        }
        if self.given:
            tables |= {"Changes": self.changes} if len(self.changes) else {}
        elif self.structure.skills:
            tables["Skill table"] = self.structure.skill_table()
            tables |= (
                {"Each entry's share of the resamples": self.skill_shares} if self.resampled else {}
            )
        elif len(direct := self.prerequisites.query("direct")):
            tables["Direct prerequisites"] = direct[["share"]]
        return Summary(
            "A structure from the answers",
            facts,
            [*self._verdict(), *self.notes],
            tables,
        )

    def to_dict(self) -> dict[str, Any]:
        found = self._fields("best table prerequisites caps") | {"verdict": self.describe().verdict}
        if self.structure.skills:
            found |= {
                "skill_table": self.structure.skill_table(),
                "skill_shares": self.skill_shares,
            }
        return found | {"changes": self.changes} if self.given else found

    def _figures(self) -> dict[str, "Figure"]:
        return {"Prerequisites, with their shares of the resamples": self.plot_prerequisites()}

    def _settings(self) -> Mapping[str, str]:
        return dict(self.settings)


def _among(shape: Shape, other: Shape) -> Array:
    """Whether each of a shape's states is one of the other's."""
    known = set(map(bytes, other.sets.words))
    return np.array([bytes(state) in known for state in shape.sets.words], bool)


def changes_of(
    given: Shape, found: Shape, resampled: tuple[Shape, ...], items: tuple[Any, ...]
) -> pd.DataFrame:
    labels = index_of(items)
    if given.family == "states":
        parts = []
        for change, own, other in (("added", found, given), ("dropped", given, found)):
            is_changed = ~_among(own, other)
            names = [
                "{" + ", ".join(map(str, labels[state])) + "}"
                for state in own.sets.unpack()[is_changed]
            ]
            votes = [_among(own, each)[is_changed] == (own is found) for each in resampled]
            parts.append(
                pd.DataFrame(
                    {
                        "state": names,
                        "change": change,
                        "share": np.mean(votes, axis=0) if votes else np.nan,
                    }
                )
            )
        return pd.concat(parts, ignore_index=True)
    after = found.sets.unpack()
    rows, columns = cells = np.nonzero(given.sets.unpack() != after)
    votes = [each.sets.unpack()[cells] == after[cells] for each in resampled]
    needed = (
        {"skill": index_of(given.skills)[columns]}
        if given.skills
        else {"prerequisite": labels[columns]}
    )
    return pd.DataFrame(
        {
            "item": labels[rows],
            **needed,
            "change": np.where(after[cells], "added", "dropped"),
            "share": np.mean(votes, axis=0) if votes else np.nan,
        }
    )
