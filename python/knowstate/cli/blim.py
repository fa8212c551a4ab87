"""knowstate blim ..."""

from pathlib import Path
from typing import Any

import click

import knowstate as ks
from knowstate.base.errors import require
from knowstate.cli import shared
from knowstate.cli.shared import INPUT, OUTPUT, bundle, cluster, present
from knowstate.options.blim import (
    CompareOptions,
    FitOptions,
    ProposeOptions,
    ResamplingOptions,
    StudyOptions,
)
from knowstate.options.reading import ResponseOptions, StructureOptions

RESPONSES = click.argument("responses", type=INPUT)
READING = bundle(
    "reading",
    *shared.flags(ResponseOptions),
    *shared.flags(StructureOptions, without=["decimal", "encoding", "sheet"]),
)
THEORY = bundle(
    "theory",
    click.option("--structure", type=INPUT, help="States, prerequisite pairs or a kstIO file."),
    click.option("--skills", type=INPUT, help="A table of the skills that each item needs."),
)
FITTING = bundle("fitting", *shared.flags(FitOptions))


def _structure(path: str, kind: str | None, reading: dict[str, Any]) -> "ks.Structure":
    return ks.read_structure(
        path, **shared.only(StructureOptions, reading | {"kind": kind} if kind else reading)
    )


def _theory(theory: dict[str, str], reading: dict[str, Any]) -> "ks.Structure":
    if len(theory) != 1:
        raise click.UsageError("give either --structure FILE or --skills FILE")
    [(flag, path)] = theory.items()
    return _structure(path, "skills" if flag == "skills" else None, reading)


def _responses(
    path: str, structure: "ks.Structure", reading: dict[str, Any], group: str | None = None
) -> "ks.Responses":
    return ks.blim.responses_for(
        structure, path, ResponseOptions(**shared.only(ResponseOptions, reading)), group
    )


@click.group(cls=shared.Group)
def blim() -> None:
    """One test, many items: fit and compare knowledge structures."""


@blim.command()
@RESPONSES
@THEORY
@FITTING
@shared.SCHEDULER
@READING
@shared.fit_outputs("items")
def fit(
    responses: str,
    theory: dict[str, str],
    fitting: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    outputs: dict[str, Any],
) -> None:
    """Fit a structure to the answers in RESPONSES."""
    if not outputs["bootstrap"]:
        shared.refuse_options(["scheduler"], "without --bootstrap")
    structure = _theory(theory, reading)
    with cluster(scheduler) as executor:
        fitted = ks.blim.fit(_responses(responses, structure, reading), structure, **fitting)
        shared.finish_fit(fitted, "items", fitting, executor, outputs)


@blim.command()
@RESPONSES
@click.argument("candidates", type=INPUT, nargs=-1)
@click.option("--structure", "more", type=INPUT, multiple=True, help="Another candidate.")
@click.option("--skills", type=INPUT, multiple=True, help="A candidate given as a table of skills.")
@bundle("options", *shared.flags(CompareOptions))
@click.option("--relax", is_flag=True, help="Then raise the winner's binding caps up to 0.5.")
@shared.SCHEDULER
@READING
@click.option("--out", type=OUTPUT, help="Save the winner's fit, relaxed if so asked.")
@shared.table_option("all fits' statistics")
@shared.REPORT
@shared.JSON
def compare(
    responses: str,
    candidates: tuple[str, ...],
    more: tuple[str, ...],
    skills: tuple[str, ...],
    options: dict[str, Any],
    relax: bool,
    scheduler: str | None,
    reading: dict[str, Any],
    out: str | None,
    table: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Rank the structures in the files CANDIDATES along a falling cap."""
    kinds = dict.fromkeys(candidates + more) | dict.fromkeys(skills, "skills")
    if len(kinds) < 2:
        raise click.UsageError("give at least two different files of structures")
    is_short = len({Path(path).stem for path in kinds}) == len(kinds)
    structures = {
        Path(path).stem if is_short else path: _structure(path, kind, reading)
        for path, kind in kinds.items()
    }
    with cluster(scheduler) as executor:
        comparison = ks.blim.compare(
            _responses(responses, next(iter(structures.values())), reading),
            structures,
            executor=executor,
            **options,
        )
    if table:
        ks.write_table(comparison.table, table)
    relaxed = comparison.relax() if relax else None
    if out:
        (relaxed.fit if relaxed else comparison.fit()).save(out)
    present(comparison, as_json, report, relaxation=relaxed)


@blim.command()
@RESPONSES
@click.argument("model", type=INPUT, required=False)
@THEORY
@FITTING
@READING
@click.option("--out", type=shared.TABLE, help="Write a row per student as CSV, TSV or Parquet.")
@shared.REPORT
@shared.JSON
def diagnose(
    responses: str,
    model: str | None,
    theory: dict[str, str],
    fitting: dict[str, Any],
    reading: dict[str, Any],
    out: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Say what each student in RESPONSES knows and should learn next.

    Uses the MODEL that `fit --out` saved, or else fits --structure or --skills to the same answers.
    The --report is for a teacher.
    """
    if bool(model) == bool(theory):
        raise click.UsageError("give one of a saved MODEL, --structure FILE and --skills FILE")
    if model:
        shared.refuse_options(fitting.keys() - {"threads"}, "with a saved MODEL")
    fitted = model and shared.load_as(model, ks.blim.Model, "model of a knowledge structure")
    structure = fitted.structure if fitted else _theory(theory, reading)
    answers = _responses(
        responses, structure, reading, fitted.population.column if fitted else None
    )
    fitted = fitted or ks.blim.fit(answers, structure, **fitting)
    diagnosis = fitted.diagnose(answers)
    if out:
        ks.write_table(diagnosis.to_frame(), out)
    if report:
        diagnosis.class_report().report(report)
    present(diagnosis, as_json)


@blim.command()
@RESPONSES
@THEORY
@bundle("options", *shared.flags(ProposeOptions))
@shared.SCHEDULER
@READING
@click.option(
    "--out",
    type=shared.TABLE,
    help="Write the proposal: its skill table if it has one, or else its states.",
)
@shared.REPORT
@shared.JSON
def propose(
    responses: str,
    theory: dict[str, str],
    options: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    out: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Find a structure in RESPONSES, or the changes that they demand to --structure or --skills."""
    start = _theory(theory, reading) if theory else None
    answers = (
        _responses(responses, start, reading)
        if start
        else ks.read_responses(responses, **shared.only(ResponseOptions, reading))
    )
    with cluster(scheduler) as executor:
        proposal = ks.blim.propose(answers, start=start, executor=executor, **options)
    if out:
        best = proposal.structure
        ks.write_table(best.skill_table() if best.skills else best.to_frame(), out)
    present(proposal, as_json, report)


@blim.command("check-skills")
@RESPONSES
@click.option(
    "--skills", type=INPUT, required=True, help="The table of the skills that each item needs."
)
@bundle("options", *shared.flags(ResamplingOptions))
@shared.SCHEDULER
@READING
@click.option("--out", type=shared.TABLE, help="Write the mended table.")
@shared.table_option("the changes")
@shared.REPORT
@shared.JSON
def check_skills(
    responses: str,
    skills: str,
    options: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    out: str | None,
    table: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Say which entries of a skill table the answers in RESPONSES refute."""
    theory = _structure(skills, "skills", reading)
    with cluster(scheduler) as executor:
        check = ks.blim.check_skills(
            _responses(responses, theory, reading), theory, executor=executor, **options
        )
    for frame, path in ((check.table, out), (check.changes, table)):
        if path:
            ks.write_table(frame, path)
    present(check, as_json, report)


@blim.command()
@bundle("design", *shared.flags(StudyOptions))
@shared.SCHEDULER
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    help="Draw the paper's figures into this folder.",
)
@shared.table_option("the results")
@shared.JSON
def study(
    design: dict[str, Any],
    scheduler: str | None,
    figures: Path | None,
    table: str | None,
    as_json: bool,
) -> None:
    """Repeat the recovery study of Stefanutti and Robusto (2009)."""
    if figures:
        require("matplotlib", "plot")
        figures.mkdir(parents=True, exist_ok=True)
    with cluster(scheduler) as executor:
        found = ks.blim.recovery_study(executor=executor, **design)
    if table:
        ks.write_table(found.table, table)
    if figures:
        for name, figure in found.figures().items():
            figure.savefig(figures / f"{name}.png", dpi=150)
    present(found, as_json)
