"""Settings, quantities and device selectors."""
