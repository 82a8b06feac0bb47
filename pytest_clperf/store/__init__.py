"""The saved format, and finding a baseline."""
