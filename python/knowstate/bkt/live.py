"""What the trackers of plain and individual tracing share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, counted, listing
from knowstate.base.labels import listed, text_of
from knowstate.bkt.parameters import Parameters
from knowstate.data.structures.building import Pairs, checked_pairs
from knowstate.data.structures.structure import Structure
from knowstate.output import schema
from knowstate.output.saving import Saveable

Tracked = TypeVar("Tracked", bound=Parameters)
#: A skill that cannot reach the threshold is done this close to the most that it can reach.
NEAR_CEILING = 0.01


class Recommendation(NamedTuple):
    skill: Any
    #: None if the skill has no items to choose from.
    item: Any
    mastery: float
    p_correct: float


class Live(Saveable, Generic[Tracked]):
    """The core's tracker supplies the hot methods."""

    _model: Tracked
    _state: ClassVar[type[schema.TracingState | schema.IndividualState]]
    mastery: Callable[..., float]
    p_correct: Callable[..., float]
    _students: Callable[[], list[str]]

    def _parts(self, student: object) -> dict[str, Any]:
        """The fields of the student's state."""
        raise NotImplementedError

    def _put(self, student: object, state: Any) -> None:
        raise NotImplementedError

    def _use(self, model: Tracked) -> None:
        raise NotImplementedError

    @property
    def model(self) -> Tracked:
        """The model that it tracks with, without any log that this was fitted to."""
        return self._model

    def mastered(
        self, student: object, skill: object, threshold: float = 0.95, **given: object
    ) -> bool:
        """Whether the chance that the student knows the skill has reached `threshold`."""
        return self.mastery(student, skill, **given) >= limits.number("threshold", threshold)

    def export(self, student: object) -> dict[str, Any]:
        """A student's state, fit for `json.dumps`. It holds no model and no id."""
        kind = self._state.__struct_config__.tag
        return {"kind": kind, "version": schema.STATE_VERSION, **self._parts(student)}

    def restore(self, student: object, state: Mapping[str, Any]) -> None:
        """Put an exported state in place of all that is known of the student."""
        try:
            checked = msgspec.convert(state, self._state)
        except msgspec.ValidationError as error:
            raise InputError(
                f"this tracker takes the dictionary that export gave, of the kind "
                f"{self._state.__struct_config__.tag!r} and version {schema.STATE_VERSION}: {error}"
            ) from None
        self._put(student, checked)

    def switch(self, model: Tracked) -> None:
        """Go on with another model of the same kind.

        Each student keeps every belief as it stands, also on skills that the new model lacks. The
        new rates apply to later answers, and to skills that the student has not begun.
        """
        if not isinstance(model, Parameters) or model._is_individual != self.model._is_individual:
            raise InputError(
                f"a tracker cannot switch from {type(self.model).__name__} to "
                f"{type(model).__name__}, "
                "as their states differ; start a tracker of the new model from the log"
            )
        kept = model._without_log()
        self._use(kept)
        self._model = kept

    def recommend(
        self,
        student: object,
        among: Iterable[object] | Mapping[Any, Iterable[object]] | None = None,
        *,
        target: float = 0.7,
        threshold: float = 0.95,
        prerequisites: Pairs | Structure = (),
        **given: object,
    ) -> Recommendation | None:
        """The skill to practise next, and its item whose chance of success is nearest `target`.

        Of the skills not yet mastered whose (before, after) `prerequisites` are, it takes the one
        nearest mastery, and a begun one first. None once all are mastered.

        `among` lists the skills on offer, or maps each to its items; by default they are the
        model's. Other keywords are those of `p_correct`.
        """
        target, threshold = limits.number("target", target), limits.number("threshold", threshold)
        group = {"group": given["group"]} if "group" in given else {}
        curriculum, begun = self.model._curriculum, self._parts(student)["skills"]
        offered = (
            curriculum.skills if among is None else {text_of(each): each for each in listed(among)}
        )

        def level(skill: str) -> float:
            return self.mastery(student, skill, **group)

        def is_open(skill: str) -> bool:
            ceiling = curriculum.ceilings.get(skill, 1) if skill in begun else 1
            return level(skill) < (threshold if ceiling >= threshold else ceiling - NEAR_CEILING)

        pairs = (
            prerequisites.prerequisites()
            if isinstance(prerequisites, Structure)
            else checked_pairs(prerequisites)
        )
        waiting = {text_of(after): before for before, after in pairs if is_open(text_of(before))}
        for skills in (offered.keys() & begun, offered):
            if ready := [skill for skill in skills if skill not in waiting and is_open(skill)]:
                break
        else:
            if awaited := [waiting[skill] for skill in offered if is_open(skill)]:
                raise InputError(
                    f"every skill that is left waits for {listing(dict.fromkeys(awaited))}; offer "
                    "those, or mend the prerequisites if they run in a circle"
                )
            return None
        skill = max(sorted(ready), key=level)
        items = (
            listed(among[offered[skill]])
            if isinstance(among, Mapping)
            else curriculum.items.get(skill, ())
        )
        chances = {
            item: self.p_correct(student, skill, item=item, **given)
            for item in list(items) or [None]
        }
        item = min(chances, key=lambda item: abs(chances[item] - target))
        return Recommendation(offered[skill], item, level(skill), chances[item])

    def _states(self) -> dict[str, Any]:
        return {student: self.export(student) for student in sorted(self._students())}

    def _pairs(self) -> list[tuple[str, str]]:
        return [
            (student, skill)
            for student, state in self._states().items()
            for skill in state["skills"]
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,), self._states()

    def __setstate__(self, states: Mapping[str, Any]) -> None:
        for student, state in states.items():
            self.restore(student, state)

    @property
    def unseen_skills(self) -> list[str]:
        """The skills that students have practised although the model lacks them."""
        return sorted({skill for _, skill in self._pairs()} - self.model._curriculum.skills.keys())

    def to_frame(self) -> pd.DataFrame:
        """Student, skill and mastery, for every pair that has had practice."""
        rows = [(*pair, self.mastery(*pair)) for pair in self._pairs()]
        return pd.DataFrame(rows, columns=["student", "skill", "mastery"])

    def __repr__(self) -> str:
        unseen = self.unseen_skills
        lacking = f"; the model lacks the skills {listing(unseen)}" if unseen else ""
        return f"Tracker of {counted(len(self._students()), 'student')}{lacking}"
