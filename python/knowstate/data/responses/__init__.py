"""Answers to one test."""
