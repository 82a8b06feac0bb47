"""Each measurement across the saved runs: its steps and creep, and the runs that can be deleted."""
