"""What a model says about each student."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets, to_strings
from knowstate.base.errors import InputError, counted, listing
from knowstate.base.labels import Array, index_of, positions, texts
from knowstate.blim.candidate import Layout
from knowstate.blim.classroom import class_report
from knowstate.blim.matching import AS_THEY_ARE, match, responses_for
from knowstate.blim.parameters import Parameters, Undetermined, names_of
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.skills import Skills
from knowstate.data.structures.structure import Structure
from knowstate.options.reading import Source
from knowstate.output.classroom import ClassReport
from knowstate.output.plots import blim as plots
from knowstate.output.results import Result, immutable, lazy, table
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@immutable
class Diagnosis(Result):
    """Posterior probabilities, with a row per row of the responses."""

    model: Parameters
    responses: Responses
    undetermined: Undetermined

    def __post_init__(self) -> None:
        super().__post_init__()
        for row in np.flatnonzero(np.isneginf(self.log_probability))[:1]:
            answers = to_strings(self.responses.answers[[row]])[0]
            raise InputError(
                f"the answers {answers} in row {self.responses.index[row]} of the responses are "
                "impossible: rates of exactly 0 or 1 leave no state that could give them; allow "
                "the rates some room"
            )

    @property
    def structure(self) -> Structure:
        return self.model.structure

    def _ask(self, features: BitSets | list[Array]) -> "_core.Diagnosis":
        """`features` are a set per state or, for each group, states x chances."""
        model, answers, groups = self.model, self.responses.answers, self.responses.groups
        count = features.universe if isinstance(features, BitSets) else features[0].shape[1]
        limits.within(
            "numbers in one result", len(answers) * count, "; diagnose fewer students at a time"
        )
        by_group = model.population.probabilities
        overall = (
            features
            if isinstance(features, BitSets)
            else np.average(features, 0, np.maximum(by_group, 1e-300)[..., None].repeat(count, 2))
        )
        found: Any = model.core.diagnose(answers, overall)
        if groups is None or not model.population.groups:
            return found
        # Students of a known group are judged against that group.
        rows: Any = {
            name: values[found["pattern"]] for name, values in found.items() if name != "pattern"
        }
        codes = groups.look_up(positions(groups.labels, model.population.groups), -1)
        for group in np.unique(codes[codes >= 0]):
            core = _core.Blim(
                Layout.of(self.structure), np.append(model.all_rates, by_group[group])
            )
            own: Any = core.diagnose(
                answers[codes == group],
                features if isinstance(features, BitSets) else features[group],
            )
            for name, values in rows.items():
                values[codes == group] = own[name][own["pattern"]]
        return rows | {"pattern": np.arange(len(answers), dtype=np.uintp)}

    @lazy
    def _found(self) -> "_core.Diagnosis":
        return self._ask(self.structure.bits)

    def _frame(self, found: "_core.Diagnosis", labels: Sequence[Any]) -> pd.DataFrame:
        values = found["features"].take(found["pattern"].view(np.intp), axis=0)
        return pd.DataFrame(values, self.responses.index, index_of(labels), copy=False)

    @property
    def log_probability(self) -> Array:
        """The logarithm of each row's probability under the model."""
        return self._found["log_probability"][self._found["pattern"]]

    @property
    def mastery(self) -> pd.DataFrame:
        """Students x items: the probability that the item is mastered."""
        return self._frame(self._found, self.structure.items)

    @table
    def state(self) -> pd.DataFrame:
        """The likeliest `state` (its row in the structure), its `probability`, `skills` and
        `items`.
        """
        found = self._found
        states, kinds = np.unique(found["state"].view(np.intp), return_inverse=True)
        names = {
            noun: np.array(own, object)[kinds]
            for noun, own in names_of(self.structure, states).items()
        }
        columns = {
            "state": states[kinds],
            "probability": found["probability"],
            **names,
        }
        return (
            pd.DataFrame(columns)
            .take(found["pattern"].view(np.intp))
            .set_axis(self.responses.index)
        )

    @table
    def ready(self) -> pd.DataFrame:
        """Students x items: the probability that the item is in one of the next states up."""
        return self._frame(self._ask(self.structure.next_steps), self.structure.items)

    @property
    def _skills(self) -> Skills:
        return self.structure._skills()

    @table
    def skills(self) -> pd.DataFrame:
        """Students x skills: the probability of a state that proves the skill.

        A higher-order distribution also decides the skills that a state leaves open.
        """
        is_free = self.model.population.curves is None
        return self._frame(
            self._ask(self._skills.certain if is_free else self.model.skills_in_states),
            self._skills.names,
        )

    @table
    def skills_undecided(self) -> pd.DataFrame:
        """Students x skills: the probability of a state in which the items leave the skill open.

        Mastery of a skill lies between `skills` and `skills + skills_undecided`.
        """
        names, certain, possible, _ = self._skills
        undecided = self._frame(self._ask(certain.like(possible.words & ~certain.words)), names)
        return undecided * (self.model.population.curves is None)

    @table
    def person_fit(self) -> pd.DataFrame:
        """Whether the answers suit the likeliest state: `lz` is far below 0 if not, as under
        careless answering.

        Its `p_value` errs on the high side, as the state was chosen to suit them.
        """
        from scipy.special import ndtr

        found = self._found
        score, skewness = self.model.core.person_fit(
            self.responses.answers, found["state"][found["pattern"]]
        ).T
        # Wilson and Hilferty's cube root, for a chi-square that is as skewed.
        bend = np.where(np.abs(skewness) < 1e-6, 1e-6, skewness)
        normal = 6 / bend * (np.cbrt(1 + bend * score / 2) - 1) + bend / 6
        return pd.DataFrame({"lz": score, "p_value": ndtr(normal)}, self.responses.index)

    def _overview(self) -> pd.DataFrame:
        bits, states = self.structure.bits, self.state["state"].to_numpy()
        ready = np.where(bits.like(bits.words[states]).unpack(), 0, self.ready)
        choice = np.where(ready.max(axis=1) > 0.01, ready.argmax(axis=1), -1)
        next_item = pd.Index([*texts(self.structure.items), ""])[choice]
        return self.state.assign(learn_next=next_item).rename_axis("student")

    def to_frame(self) -> pd.DataFrame:
        """The likeliest state, the likeliest item to learn next, and mastery per item and skill."""
        parts = [
            self._overview(),
            self.person_fit["p_value"].rename("person_fit"),
            self.mastery.add_prefix("item "),
        ]
        if self.structure.skills:
            parts += [
                self.skills.add_prefix("skill "),
                self.skills_undecided.add_prefix("undecided "),
            ]
        frame = pd.concat(parts, axis=1).rename_axis("student")
        open_ones = [f"item {text}" for text in texts(self.undetermined.items)]
        open_ones += [f"skill {text}" for text in texts(self.undetermined.skills)]
        return frame.assign(undetermined="; ".join(open_ones)) if open_ones else frame

    def to_dict(self) -> dict[str, Any]:
        return {"students": self.to_frame()}

    def class_report(self) -> ClassReport:
        """For a teacher: who has which skill, or item if there are no skills, and what is next."""
        counts, skills = self.responses.weighted_counts, self.structure.skills
        if skills is None:
            return class_report(
                self.mastery, self.mastery.to_numpy(), counts, self.structure.precedence.T, "item"
            )
        needs = skills.table.needs if skills.table else np.eye(len(skills.names), dtype=bool)
        return class_report(
            self.skills,
            self.skills.to_numpy() + self.skills_undecided.to_numpy(),
            counts,
            needs,
            "skill",
        )

    def plot_mastery(self) -> "Figure":
        """Students x items as a picture, both in order of mastery."""
        return plots.plot_mastery(self.mastery)

    def describe(self) -> Summary:
        def mean(frame: pd.DataFrame) -> Array:
            return np.average(frame, 0, self.responses.weighted_counts)

        items = {"mastery": mean(self.mastery), "ready": mean(self.ready)}
        tables = {"The class, by item": pd.DataFrame(items, index_of(self.structure.items, "item"))}
        verdict = []
        if self.structure.skills:
            skills = {"mastery": mean(self.skills), "undecided": mean(self.skills_undecided)}
            tables["The class, by skill"] = pd.DataFrame(
                skills, index_of(self._skills.names, "skill")
            )
            verdict = [
                f"The items cannot tell the skills {listing(group)} apart."
                for group in self.structure.indistinguishable_skills()
            ]
            if skills["undecided"].any():
                verdict.append(
                    "A skill is undecided where every item that needs it is failed, or solved, "
                    "for other reasons."
                )
        for noun, labels in zip(("item", "skill"), self.undetermined, strict=True):
            if labels:
                rows = tables[f"The class, by {noun}"]
                rows["flags"] = np.where(rows.index.isin(labels), "undetermined", "")
                verdict.append(
                    f"Mastery of {counted(len(labels), noun)} ({listing(labels)}) is undetermined: "
                    "other values fit as well, however many students there are. Add items, or fix "
                    "or tie the unidentified rates."
                )
        known, groups = self.model.population.groups, self.responses.groups
        if known and (
            groups is None or (groups.look_up(positions(groups.labels, known), -1) < 0).any()
        ):
            verdict.append(
                f"Students who are in none of the groups {listing(known)} are judged against all "
                "students."
            )
        if odd := self.responses.index[self.person_fit["p_value"] <= 0.01].tolist():
            verdict.append(
                f"The answers in {counted(len(odd), 'row')} suit no state well "
                f"({listing(odd, 5)}); see person_fit."
            )
        tables["The first students"] = self._overview()[
            ["probability", "learn_next", "skills" if self.structure.skills else "items"]
        ].head(10)
        return Summary("Diagnosis", {"rows": len(self.responses)}, verdict, tables)


def diagnose(model: Parameters, source: Source) -> Diagnosis:
    if isinstance(source, Mapping) and not any(map(np.iterable, source.values())):
        source = pd.DataFrame([source])
    answers = responses_for(model.structure, source, AS_THEY_ARE, model.population.column)
    responses, structure = match(answers, model.structure, partial=True)
    # Responses that are matched by position may have named the items.
    names, found = (
        dict(zip(model.structure.items, structure.items, strict=True)),
        model._undetermined(),
    )
    return Diagnosis(
        Parameters._holding(structure=structure, **model._fields("point population")),
        responses,
        found._replace(items=tuple(names[item] for item in found.items)),
    )
