"""Options and output that several subcommands have."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from knowstate.errors import InputError, require

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
INPUT = click.Path(exists=True, dir_okay=False)


class _Output(click.Path):
    """Checked before the work, so that a slip of the keyboard does not cost a long run."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False)
        self.suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self.suffixes and Path(value).suffix.lower() not in self.suffixes:
            self.fail(f"{value} must end in {' or '.join(self.suffixes)}", param, ctx)
        if not Path(value).parent.is_dir():
            self.fail(f"there is no folder {Path(value).parent}", param, ctx)
        return super().convert(value, param, ctx)


OUTPUT = _Output()
TABLE = _Output(".csv", ".tsv", ".parquet")
PICTURE = _Output(".png", ".svg", ".pdf")


class Subcommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        taken: list[Path] = []
        files = [param for param in self.params if isinstance(param.type, click.Path)]
        for param in sorted(files, key=lambda param: param.type is not INPUT):
            value = ctx.params[str(param.name)]
            for name in filter(None, value if isinstance(value, tuple) else [value]):
                if param.type is not INPUT and Path(name).resolve() in taken:
                    raise InputError(
                        f"{name} is named twice, and would be overwritten; choose another name "
                        "for the output"
                    )
                taken.append(Path(name).resolve())
        return super().invoke(ctx)


class Group(click.Group):
    command_class = Subcommand


def bundle(name: str, *options: Decorator) -> Decorator:
    """Adds options that reach the command as one dictionary of those that have a value."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def bundled(**given: Any) -> Any:
            own = {key: given.pop(key) for key in keys}
            return command(
                **given, **{name: {key: value for key, value in own.items() if value is not None}}
            )

        for option in reversed(options):
            option(bundled)
        keys = [param.name for param in vars(bundled)["__click_params__"][-len(options) :]]
        return bundled

    return decorate


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
REPORT = click.option(
    "--report", type=_Output(".html", ".htm"), help="Write a self-contained HTML page."
)
SAVE = click.option("--out", type=OUTPUT, help="Save the fitted model as JSON.")
BOOTSTRAP = click.option("--bootstrap", default=0, metavar="N", help="Bootstrap with N replicates.")
SEED = click.option("--seed", default=0, help="Seed of everything random.")
THREADS = click.option("--threads", type=int, help="Threads to use.  [default: all]")
SCHEDULER = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's cluster."
)
MONOTONE = click.option(
    "--monotone/--no-monotone", default=True, help="Keep guess + slip at most 1."
)
CAPS = tuple(
    click.option(f"--max-{rate}", default=1.0, help=f"Cap on every {rate} rate.")
    for rate in ("slip", "guess")
)
SEARCH = (
    click.option(
        "--starts", type=int, help="Starts of the search.  [default: 32 for blim, 8 for bkt]"
    ),
    click.option("--max-iterations", type=int, help="Steps per start.  [default: 10000]"),
    SEED,
    THREADS,
)
FILE_FORM = (
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal sign, if it is ambiguous."
    ),
    click.option("--encoding", help="Text encoding, if not UTF-8, UTF-16 or Western."),
    click.option("--sheet", help="The sheet of a spreadsheet that has several."),
)


def table_option(what: str) -> Decorator:
    return click.option("--table", type=TABLE, help=f"Write {what} as CSV, TSV or Parquet.")


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        client = require("distributed", "dask").Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def refuse_options(names: Iterable[str], reason: str) -> None:
    """For options that would otherwise be silently ignored."""
    ctx = click.get_current_context()
    for name in names:
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} has no use {reason}")


def load_as(path: str, kind: type, what: str) -> Any:
    from knowstate.files.saved import load

    if not isinstance(loaded := load(path), kind):
        raise InputError(f"{path} holds no {what}")
    return loaded


def _plain(value: Any) -> Any:
    import pandas as pd

    from knowstate.results import flat

    if isinstance(value, pd.DataFrame):
        frame = flat(value)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    return value.item() if hasattr(value, "item") else str(value)


def print_json(found: dict[str, Any]) -> None:
    click.echo(json.dumps(found, default=_plain, allow_nan=False))


def present(result: Any, as_json: bool, report: str | None = None, **sequels: Any) -> None:
    """Prints a result, and any named results that follow from it."""
    sequels = {name: sequel for name, sequel in sequels.items() if sequel is not None}
    if report:
        with warnings.catch_warnings(record=True) as caught:
            result.report(report)
        for warning in caught:
            click.echo(warning.message, err=True)
    if as_json:
        print_json(result.to_dict() | {name: sequel.to_dict() for name, sequel in sequels.items()})
    else:
        click.echo("\n\n".join(each.summary() for each in [result, *sequels.values()]))
