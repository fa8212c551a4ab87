"""What decides a fit besides its data, and how that is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from knowstate.estimation.rules import Rules
from knowstate.options.fitting import Search
from knowstate.output import saving, schema


@dataclass(frozen=True, eq=False)
class Setup:
    rules: Rules
    search: Search
    #: The options of the call, as text.
    settings: tuple[tuple[str, str], ...]

    def stored(self) -> schema.Rules:
        rules = self.rules
        table = np.stack([rules.lower, rules.upper, rules.yes, rules.no], axis=-1)
        return schema.Rules(
            table=saving.named(rules.rates, table),
            ties=saving.named(rules.rates, rules.leaders),
            options=list(self.settings),
            **vars(self.search),
        )

    @classmethod
    def restored(
        cls, saved: schema.Rules, rates: tuple[str, ...], labels: Sequence[Any], **more: Any
    ) -> Self:
        lower, upper, yes, no = np.moveaxis(saving.rows(saved.table, rates, len(labels)), -1, 0)
        leaders = saving.rows(saved.ties, rates, len(labels))
        is_sound = (leaders <= np.arange(len(labels))).all() and (
            np.take_along_axis(leaders, leaders, 1) == leaders
        ).all()
        saving.check(is_sound, "a tie must point to the first of its group")
        rules = Rules(rates, lower, upper, yes, no, leaders)
        rules.check(labels, "label", saved.monotone)
        search = Search(**{each.name: getattr(saved, each.name) for each in fields(Search)})
        return cls(rules, search, tuple(saved.options), **more)
