"""The one conductor of a run: screen, confirm, judge and save."""
