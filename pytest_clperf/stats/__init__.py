"""Estimators, and confidence bounds for them."""
