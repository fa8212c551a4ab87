"""Figures. They need the `plot` extra, and touch none of matplotlib's global state."""

from knowstate.errors import require

require("matplotlib", "plot")
