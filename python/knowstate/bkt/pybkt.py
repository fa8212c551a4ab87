"""Taking over a model that pyBKT fitted."""

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, listing
from knowstate.bkt.model import Model
from knowstate.bkt.rates import PARTS, PYBKT_NAMES, RATES
from knowstate.options.reading import FileOptions, Source
from knowstate.tables.numbers import read_numbers
from knowstate.tables.sources import open_table

NAMES = dict(zip(PYBKT_NAMES, RATES, strict=True))
COLUMNS = ("skill", "param", "class", "value")
MARGIN = 1e-6


def from_pybkt(
    table: Source,
    *,
    guess_slip_by: str | None = None,
    learn_by: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Model:
    """A model from pyBKT's `model.params()`, or from that table in a file.

    If it was fitted with `multigs` or `multilearn`, name the log's column of classes with
    `guess_slip_by` or `learn_by`. A class that it lacks gets the mean of its skill's classes.
    """
    if isinstance(table, pd.DataFrame) and "param" in table.index.names:
        table = table.reset_index()
    cells = open_table(table, FileOptions(encoding=encoding, sheet=sheet), lambda row: None)
    places = [cells.require(name) for name in COLUMNS]
    cells.load(places)
    rows = pd.DataFrame(
        {
            name: cells.labels(place).values()
            for name, place in zip(COLUMNS[:3], places, strict=False)
        }
    )
    rows[["skill", "param"]] = (
        rows[["skill", "param"]].convert_dtypes().ffill()
    )  # A spreadsheet merges repeats.
    rows = rows.assign(
        value=read_numbers(cells, places[3], most=1),
        rate=rows["param"].astype(str).str.lower().map(NAMES),
    )
    if rows["class"].astype(str).str.fullmatch(r"Default|\[.*\] \[.*\]").any():
        raise InputError(
            f"{cells.source} is from multiprior or multipair, whose classes are no column of the "
            "log; refit it"
        )
    if rows["rate"].isna().any():
        raise cells.refuse(
            int(rows["rate"].isna().argmax()), places[1], f"it must be one of {listing(NAMES)}"
        )
    if rows.duplicated(["skill", "rate", "class"]).any():
        raise cells.refuse(
            int(rows.duplicated(["skill", "rate", "class"]).argmax()),
            places[3],
            "this rate is given twice",
        )

    # A rate of exactly 0 or 1 would make some answers impossible. No forgetting is just that.
    moved = rows["value"].clip(np.where(rows["rate"] == "forget", 0, MARGIN), 1 - MARGIN)
    certain = rows["skill"][moved != rows["value"]].unique()
    rows["value"], notes = moved, []
    if len(certain):
        notes.append(
            f"Rates of 0 or 1 were moved in by {MARGIN:g}, in the skills {listing(certain)}."
        )

    variants = {}
    for part, column in zip(PARTS, (None, guess_slip_by, learn_by), strict=True):
        own = rows[rows["rate"].isin(part.names)]
        if column:
            wide = own.pivot(index=["skill", "class"], columns="rate", values="value")
            variants[f"by_{part.keyword}"] = wide.rename_axis(["skill", column])
        elif (own["class"].astype(str).str.lower() != "default").any():
            raise InputError(
                f"{cells.source} has rates for the classes {listing(own['class'].unique())}; name "
                "their column with ",
                Option(part.option),
            )
    model = Model(rows.groupby(["skill", "rate"], sort=False)["value"].mean().unstack(), **variants)
    return Model._holding(rates=model.rates, notes=tuple(notes))
