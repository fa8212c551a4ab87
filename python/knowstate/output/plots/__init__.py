"""Figures. They need the `plot` extra, and touch none of matplotlib's global state."""
