"""The command `knowstate`. Each subcommand imports what it needs, so that help comes at once."""

import gc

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


def run() -> None:
    """The program's entry. Its imports make much to keep and little to collect."""
    gc.set_threshold(500_000)
    try:
        main(prog_name="knowstate")
    finally:
        gc.freeze()
