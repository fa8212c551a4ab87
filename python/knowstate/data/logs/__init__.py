"""Practice over time."""
