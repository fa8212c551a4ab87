"""knowstate structure ..."""

from dataclasses import replace
from typing import Any

import click

import knowstate as ks
from knowstate.base.errors import listing
from knowstate.cli import shared
from knowstate.cli.shared import INPUT, OUTPUT, bundle
from knowstate.options.reading import StructureOptions

SOURCE = click.argument("source", type=INPUT)
BUILDING = bundle(
    "building",
    *shared.flags(StructureOptions, without=["decimal"]),
    click.option("--project", metavar="A,B,...", help="Keep only these items."),
    click.option("--closure", is_flag=True, help="Add every union of states."),
)
FORM = click.option(
    "--form",
    type=click.Choice(
        ["table", "pairs", "matrix", "kst", "structure", "space", "basis", "relation"]
    ),
    default="table",
    help="A CSV form, or one of R's kstIO.",
)


def _build(
    source: str, *, closure: bool, project: str | None = None, **reading: Any
) -> "ks.Structure":
    built = ks.read_structure(source, **reading)
    built = built.project(name.strip() for name in project.split(",")) if project else built
    return built.closure() if closure else built


@click.group(cls=shared.Group)
def structure() -> None:
    """Build, describe and convert knowledge structures."""


@structure.command()
@SOURCE
@BUILDING
@click.option("--out", type=OUTPUT, required=True, help="The file to write.")
@FORM
def build(source: str, building: dict[str, Any], out: str, form: str) -> None:
    """Write the structure that SOURCE defines, in any form.

    SOURCE holds states, a basis, skills per item, prerequisite pairs or clauses.
    """
    built = _build(source, **building)
    built.write(out, form)
    shared.say(f"{built.summary()}\n- Wrote {out}.")


structure.add_command(
    shared.Subcommand(
        "convert", callback=build.callback, params=build.params, help="The same as build."
    )
)


@structure.command()
@SOURCE
@BUILDING
@click.option("--plot-states", type=shared.PICTURE, help="Draw the states as PNG, SVG or PDF.")
@click.option("--plot-prerequisites", type=shared.PICTURE, help="Draw the prerequisites.")
@shared.JSON
def describe(
    source: str,
    building: dict[str, Any],
    plot_states: str | None,
    plot_prerequisites: str | None,
    as_json: bool,
) -> None:
    """Say what kind of structure SOURCE defines."""
    try:
        built = _build(source, **building)
    except ks.InputError as error:
        if plot_states or "project" in building:
            raise
        built = ks.outline_after(error)
    for path, draw in (
        (plot_states, built.plot_states),
        (plot_prerequisites, built.plot_prerequisites),
    ):
        if path:
            draw().savefig(path, dpi=150)
    found = built.properties()
    if as_json:
        return shared.print_json(found)
    found["direct_prerequisites"] = [
        f"{before} < {after}" for before, after in found["direct_prerequisites"]
    ]
    for groups in ("equivalent_items", "indistinguishable_skills"):
        found[groups] = [" = ".join(map(str, group)) for group in found[groups]]
    facts = {
        name.replace("_", " "): listing(value, 30) or "none" if isinstance(value, list) else value
        for name, value in found.items()
        if value is not None
    }
    return shared.say(replace(built.describe(), facts=facts))
