"""This folder is put on the other side's PYTHONPATH."""
