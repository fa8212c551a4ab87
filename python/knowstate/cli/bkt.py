"""knowstate bkt ..."""

from dataclasses import fields, replace
from typing import Any

import click

import knowstate as ks
from knowstate.base.files import is_saved_model, read_bytes
from knowstate.cli import shared
from knowstate.cli.shared import INPUT, OUTPUT, bundle, cluster, present
from knowstate.options.bkt import (
    CompareOptions,
    EitherOptions,
    IndividualOptions,
    ValidationOptions,
)
from knowstate.options.reading import LogOptions
from knowstate.output.summary import Summary

LOG = click.argument("log", type=INPUT)
READING = bundle(
    "reading",
    *shared.flags(LogOptions),
    click.option("--file-order", is_flag=True, help="Keep the rows in the order of the file."),
)


def _reading(reading: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in reading.items() if name != "file_order"}
    return options | {"order": False} if reading["file_order"] else options


def _read(path: str, reading: dict[str, Any]) -> "ks.Log":
    return ks.read_log(path, **_reading(reading))


def _load(path: str, reading: dict[str, Any]) -> "ks.bkt.Model | ks.bkt.IndividualFit":
    if not is_saved_model(read_bytes(path)):
        return ks.bkt.Model(path, encoding=reading.get("encoding"), sheet=reading.get("sheet"))
    return shared.load_as(path, (ks.bkt.Model, ks.bkt.IndividualFit), "tracing model")


@click.group(cls=shared.Group)
def bkt() -> None:
    """Practice over time: fit and use Bayesian knowledge tracing."""


@bkt.command()
@LOG
@bundle("fitting", *shared.flags(EitherOptions))
@shared.SCHEDULER
@READING
@shared.fit_outputs("skills")
def fit(
    log: str,
    fitting: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    outputs: dict[str, Any],
) -> None:
    """Fit every skill in LOG, a table or a platform's export."""
    options = EitherOptions(**fitting).for_model()
    if isinstance(options, IndividualOptions):
        shared.refuse_options(["bootstrap", "scheduler"], "with --individual")
        individual = ks.bkt.fit_individual(_read(log, reading), **vars(options))
        return shared.finish_fit(individual, "skills", fitting, None, outputs)
    with cluster(scheduler) as executor:
        fitted = ks.bkt.fit(_read(log, reading), **vars(replace(options, executor=executor)))
        return shared.finish_fit(fitted, "skills", fitting, executor, outputs)


@bkt.command()
@LOG
@click.argument("model", type=INPUT)
@click.option("--mastery", is_flag=True, help="A row per student and skill, not per answer.")
@click.option("--smoothed", is_flag=True, help="Add mastery given the whole history.")
@READING
@click.option("--out", type=shared.TABLE, help="Write all rows as CSV, TSV or Parquet.")
@shared.JSON
def predict(
    log: str,
    model: str,
    mastery: bool,
    smoothed: bool,
    reading: dict[str, Any],
    out: str | None,
    as_json: bool,
) -> None:
    """Predict each answer in LOG with the MODEL that `fit --out` saved, or a table of rates."""
    if mastery:
        shared.refuse_options(["smoothed"], "with --mastery")
    rows, loaded = _read(log, reading | {"allow_empty": True}), _load(model, reading)
    if smoothed and isinstance(loaded, ks.bkt.Model):
        found = loaded.predict(rows, smoothed=True)
    else:
        shared.refuse_options(["smoothed"], "with individual tracing")
        found = loaded.mastery(rows) if mastery else loaded.predict(rows)
    unseen = found.attrs["unseen"]
    if not mastery:
        found = (
            rows.to_frame()
            .drop(columns=["order", "answer_number"], errors="ignore")
            .assign(**{name: found[name].to_numpy() for name in found})
        )
    if out:
        ks.write_table(found, out)
    if as_json:
        shared.print_json({"unseen": unseen, "dropped": rows.dropped, "rows": found})
    else:
        notes = [
            *ks.bkt.explain_unseen(unseen),
            *rows.describe().verdict,
            f"Wrote {out}." if out else "Use --out FILE to write every row.",
        ]
        shared.say(
            Summary(
                "Mastery" if mastery else "Predictions",
                {"rows": len(found)},
                notes,
                {"Rows": found},
            )
        )


@bkt.command()
@LOG
@click.argument("model", type=INPUT, required=False)
@click.option("--versus", type=INPUT, help="Another saved model, for a paired difference.")
@bundle("fitting", *shared.flags(ValidationOptions))
@shared.SCHEDULER
@READING
@shared.table_option("the metrics per skill")
@shared.REPORT
@shared.JSON
def evaluate(
    log: str,
    model: str | None,
    versus: str | None,
    fitting: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    table: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Score a saved MODEL on LOG or, without one, cross-validate by student."""
    rows = _read(log, reading)
    if model:
        shared.refuse_options(
            [*fitting, "scheduler"], "with a saved MODEL; leave that out to cross-validate"
        )
        evaluation = _load(model, reading).evaluate(rows)
    else:
        shared.refuse_options(["versus"], "without a saved MODEL")
        with cluster(scheduler) as executor:
            evaluation = ks.bkt.cross_validate(rows, executor=executor, **fitting)
    if table:
        ks.write_table(evaluation.skills, table)
    present(
        evaluation,
        as_json,
        report,
        difference=evaluation.versus(_load(versus, reading).evaluate(rows)) if versus else None,
    )


@bkt.command()
@LOG
@bundle(
    "options", *shared.flags(CompareOptions, without=[each.name for each in fields(LogOptions)])
)
@shared.SCHEDULER
@READING
@shared.table_option("the ranking")
@shared.JSON
def compare(
    log: str,
    options: dict[str, Any],
    scheduler: str | None,
    reading: dict[str, Any],
    table: str | None,
    as_json: bool,
) -> None:
    """Rank the skill models of LOG by cross-validation on the answers that they share."""
    with cluster(scheduler) as executor:
        comparison = ks.bkt.compare(log, executor=executor, **options, **_reading(reading))
    if table:
        ks.write_table(comparison.table, table)
    present(comparison, as_json)


@bkt.command("class")
@LOG
@click.argument("model", type=INPUT)
@click.option("--mastery", default=0.95, help="The threshold of mastery.")
@READING
@shared.table_option("a row per student")
@shared.REPORT
@shared.JSON
def class_report(
    log: str,
    model: str,
    mastery: float,
    reading: dict[str, Any],
    table: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Tell a teacher who in LOG is stuck, and what each should do next."""
    found = _load(model, reading).class_report(_read(log, reading), mastery)
    if table:
        ks.write_table(found.students, table)
    present(found, as_json, report)


@bkt.command("import-pybkt")
@click.argument("parameters", type=INPUT)
@click.option("--out", type=OUTPUT, required=True, help="Save the model as JSON.")
@click.option("--guess-slip-by", metavar="COLUMN", help="The column that was pyBKT's multigs.")
@click.option("--learn-by", metavar="COLUMN", help="The column that was pyBKT's multilearn.")
@bundle("reading", *shared.FILE_FORM)
def import_pybkt(
    parameters: str,
    out: str,
    guess_slip_by: str | None,
    learn_by: str | None,
    reading: dict[str, Any],
) -> None:
    """Turn pyBKT's table of PARAMETERS into a saved model."""
    model = ks.bkt.from_pybkt(parameters, guess_slip_by=guess_slip_by, learn_by=learn_by, **reading)
    model.save(out)
    shared.say(model.summary())
