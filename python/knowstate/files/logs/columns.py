"""Which of a log's columns plays which role."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from knowstate.errors import InputError, listing
from knowstate.files.logs import layouts
from knowstate.files.logs.layouts import MODEL, Layout
from knowstate.tables.table import Table, key_of


@dataclass(frozen=True)
class Columns:
    student: int
    skills: list[int]
    correct: int
    order: int | None
    #: Goes before `order`, if that is only a time of day.
    date: int | None
    items: tuple[int, ...]
    answer_number: int | None
    only_if: int | None
    sample: int | None

    def all(self) -> list[int]:
        places = [
            self.student,
            *self.skills,
            self.correct,
            self.order,
            self.date,
            self.answer_number,
            self.only_if,
            self.sample,
        ]
        return list({place for place in places if place is not None})


def layout_of(table: Table, given: Mapping[str, object]) -> Layout:
    if not table.has_header and not any(name is not None for name in given.values()):
        if len(table.names) == 4 and table.delimiter == "\t":
            return layouts.HMM_SCALABLE
        if len(table.names) != 3:
            raise InputError(
                f"{table.source} has no header, so it needs just three columns: student, skill "
                "and correct"
            )
        return layouts.POSITIONAL
    return layouts.recognise(table.names, given) or layouts.PLAIN


def find_columns(
    table: Table, layout: Layout, given: Mapping[str, Any], kc_model: str | None
) -> Columns:
    models = layouts.skill_models(table.names)
    model = ""
    if given["skill"] is not None:
        named = table.named(given["skill"], "skill")
        model = next((name for name, places in models.items() if named in places), "")
    elif kc_model is not None or MODEL in layout.skill[0]:
        wanted = kc_model or (next(iter(models)) if len(models) == 1 else "Default")
        model = (
            wanted
            if wanted in models
            else next((name for name in models if key_of(name) == key_of(wanted)), "")
        )
        if not model:
            raise InputError(
                f"{table.source} has no skill model {wanted!r}; choose one with kc_model= "
                f"from [{listing(models, most=60)}]"
            )

    def find(role: str) -> int | None:
        if given[role] is not None:
            return None if given[role] is False else table.named(given[role], role)
        return table.find(*(alias.replace(MODEL, model) for alias in getattr(layout, role)))

    def need(role: str) -> int:
        if (place := find(role)) is None:
            raise InputError(
                f"{table.source} has no column for {role!r} (such as "
                f"{listing(getattr(layout, role), 3)}); "
                f"name it with {role}= from {listing(table.names, most=40)}"
            )
        return place

    is_joined = layout.item_is_joined and given["item"] is None
    items = map(table.find, layout.item) if is_joined else [find("item")]
    return Columns(
        need("student"),
        models[model] if model else [need("skill")],
        need("correct"),
        find("order"),
        table.find("date")
        if given["order"] is None and find("order") == table.find("time")
        else None,
        tuple(place for place in items if place is not None),
        table.find("answer_number"),
        table.find(layout.only_if[0]) if layout.only_if else None,
        table.find(*layout.sample),
    )
