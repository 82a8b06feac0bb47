"""Estimators and change points. This package imports nothing from the others."""
