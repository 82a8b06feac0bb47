"""A process that measures: its options, its devices and its timer."""
