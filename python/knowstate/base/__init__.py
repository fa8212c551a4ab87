"""Errors, limits, labels and bit sets, which everything else uses."""
