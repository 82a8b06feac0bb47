"""pytest's edge."""
