"""The table of metrics, and the frozen records."""
