"""Options and output that several subcommands have."""

import json
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from io import TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import knowstate as ks
from knowstate.base import threads
from knowstate.base.errors import InputError, MissingExtraError, Option, printable, require
from knowstate.base.files import is_standard_output
from knowstate.base.frames import flat
from knowstate.options.declare import Options
from knowstate.options.fitting import Replicating, Threads
from knowstate.options.reading import FileOptions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
INPUT = click.Path(exists=True, allow_dash=True)


class _Output(click.Path):
    """Checked before the work, so that a slip of the keyboard does not cost a long run."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False)
        self.suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-" or value.startswith("/dev/"):
            return value
        if self.suffixes and not re.search(
            rf"({'|'.join(self.suffixes)})(\.(gz|bz2|xz|zst))?$", value.lower()
        ):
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
                if param.type is not INPUT and name != "-" and Path(name).resolve() in taken:
                    raise click.UsageError(
                        f"{name} is named twice, and would be overwritten; choose another name "
                        "for the output"
                    )
                taken.append(Path(name).resolve())
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            with threads.using(Threads(threads=ctx.params.get("threads")).threads):
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(printable(error.worded(self._as_flag))) from None
        except BrokenPipeError:
            raise
        except (MissingExtraError, OSError) as error:
            raise click.ClickException(printable(error)) from None

    def _as_flag(self, option: Option) -> str:
        if option == Option("order", False):
            return "--file-order"
        flag = option.name.replace("_", "-")
        if isinstance(option.value, bool):
            return f"--{flag}" if option.value else f"--no-{flag}"
        return f"--{flag}" if option.value is ... else f"--{flag} {shlex.quote(str(option.value))}"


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


def flags(options: type[Options], *, without: Iterable[str] = ()) -> list[Decorator]:
    """A flag for each of the options that has one. One that is not given has no value."""

    def flag(name: str, default: Any, meaning: str, kind: Any) -> Decorator:
        spelled = name.replace("_", "-")
        if default is not None:
            shown = (
                ",".join(f"{each:g}" for each in default) if isinstance(default, tuple) else default
            )
            meaning += f"  [default: {shown}]"
        if kind is bool:
            return click.option(f"--{spelled}/--no-{spelled}", default=None, help=meaning)
        metavar = "A,B,..." if kind is list else None
        kinds = {list: lambda text: [name.strip() for name in text.split(",")], PathLike: INPUT}
        kind = click.Choice(kind) if isinstance(kind, tuple) else kinds.get(kind, kind)
        return click.option(f"--{spelled}", type=kind, help=meaning, metavar=metavar)

    return [
        flag(each.name, each.default, each.metadata["meaning"], each.metadata["flag"])
        for each in fields(options)
        if each.metadata["flag"] and each.name not in without
    ]


def only(options: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    return {each.name: given[each.name] for each in fields(options) if each.name in given}


JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
REPORT = click.option(
    "--report", type=_Output(".html", ".htm"), help="Write a self-contained HTML page."
)
SAVE = click.option("--out", type=OUTPUT, help="Save the fitted model as JSON.")
BOOTSTRAP = click.option("--bootstrap", default=0, metavar="N", help="Bootstrap with N replicates.")


SCHEDULER = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's cluster."
)


FILE_FORM = flags(FileOptions, without=["decimal"])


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


def print_json(found: dict[str, Any]) -> None:
    say(json.dumps(found, default=_plain, allow_nan=False))


def write_report(result: Any, path: str | None) -> None:
    if path:
        with warnings.catch_warnings(record=True) as caught:
            result.report(path)
        for warning in caught:
            click.echo(warning.message, err=True)


def present(result: Any, as_json: bool, report: str | None = None, **sequels: Any) -> None:
    """Prints a result, and any named results that follow from it."""
    sequels = {name: sequel for name, sequel in sequels.items() if sequel is not None}
    write_report(result, report)
    if as_json:
        print_json(result.to_dict() | {name: sequel.to_dict() for name, sequel in sequels.items()})
    else:
        say("\n\n".join(each.summary() for each in [result, *sequels.values()]))


def refuse_options(names: Iterable[str], reason: str) -> None:
    """For options that would otherwise be silently ignored."""
    ctx = click.get_current_context()
    for name in names:
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} has no use {reason}")


def load_as(path: str, kind: type | tuple[type, ...], what: str) -> Any:
    if not isinstance(loaded := ks.load(path), kind):
        raise InputError(f"{path} holds no {what}")
    return loaded


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        frame = flat(value)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    return value.item() if hasattr(value, "item") else str(value)


def say(text: object) -> None:
    """On standard error, if standard output is taken by a file that the command writes."""
    ctx = click.get_current_context()
    outputs = [
        ctx.params[str(each.name)] for each in ctx.command.params if isinstance(each.type, _Output)
    ]
    click.echo(text, err=any(map(is_standard_output, filter(None, outputs))))


def fit_outputs(rows: str) -> Decorator:
    return bundle("outputs", BOOTSTRAP, SAVE, table_option(f"the {rows}' rates"), REPORT, JSON)


def finish_fit(
    fitted: Any,
    rows: str,
    fitting: dict[str, Any],
    executor: Executor | None,
    outputs: dict[str, Any],
) -> None:
    """Saves, bootstraps and shows a fit of either model. `rows` names its main table."""
    if "out" in outputs:
        fitted.save(outputs["out"])
    if outputs["bootstrap"]:
        fitted = fitted.bootstrap(
            outputs["bootstrap"], executor=executor, **only(Replicating, fitting)
        )
    if "table" in outputs:
        ks.write_table(getattr(fitted, rows), outputs["table"])
    present(fitted, outputs["as_json"], outputs.get("report"))
