"""The command `knowstate`. Each subcommand imports what it needs, so that help comes at once."""

import re
from typing import Any

import click

from knowstate import __version__
from knowstate.cli.bkt import bkt
from knowstate.cli.blim import blim
from knowstate.cli.structure import structure
from knowstate.errors import InputError, MissingExtraError

#: A message's quoted values, which are left alone, or a Python option that it names.
_OPTION = re.compile(r"""(?<!\w)'[^']*'|(?<!\w)"[^"]*"|\b([a-z][a-z_]+)=(True|False)?""")


def _as_flag(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    flag = match[1].replace("_", "-")
    if (flag, match[2]) == ("order", "False"):
        return "--file-order"
    follows = match.string[match.end() : match.end() + 1].strip(" ,;")
    return (
        f"--no-{flag}" if match[2] == "False" else f"--{flag}{' ' * bool(follows and not match[2])}"
    )


class _Command(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(_OPTION.sub(_as_flag, str(error))) from None
        except BrokenPipeError:
            raise
        except (MissingExtraError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Command,
    commands=[blim, bkt, structure],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(__version__, prog_name="knowstate")
def main() -> None:
    """Student models that people can believe."""
