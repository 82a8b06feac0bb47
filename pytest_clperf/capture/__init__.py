"""Recorders: the ways of seeing the commands that a call enqueues."""
