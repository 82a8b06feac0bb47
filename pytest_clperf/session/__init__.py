"""A run, free of pytest: measure, ask for more evidence, judge and save."""
