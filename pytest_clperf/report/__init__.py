"""Formats results for people and tools. Nothing here computes a verdict."""
