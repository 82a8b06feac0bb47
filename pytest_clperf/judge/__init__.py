"""Limits and verdicts, as pure functions of numbers."""
