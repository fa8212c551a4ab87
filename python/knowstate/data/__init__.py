"""Logs, responses and structures, each with its readers."""
