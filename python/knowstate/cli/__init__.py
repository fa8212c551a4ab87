"""The command `knowstate`. Each subcommand imports what it needs, so that help comes at once."""

import click

from knowstate import __version__
from knowstate.cli.bkt import bkt
from knowstate.cli.blim import blim
from knowstate.cli.structure import structure


@click.group(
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
