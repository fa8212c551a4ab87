"""Summaries, plots, reports and saved files. They take arrays and frames, and know no model."""
