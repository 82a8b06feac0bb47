"""Compiles kernels for a target, runs and counts them, and estimates their cost there."""
