"""Kernels that show what a GPU does, their counts, and the fit of the model to their times."""
