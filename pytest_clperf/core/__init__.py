"""Records, settings, quantities and statistics: what every other layer shares."""
