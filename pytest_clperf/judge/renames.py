"""Pair a test that has a new id with the test that it was."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_clperf.config.ids import split_id

Tests = Mapping[str, str | None]
"""Each test's id, and the digest of its function's source."""


def former_ids(gone: Tests, added: Tests, moved: Mapping[str, str]) -> dict[str, str]:
    """For each added test that can only be one of the gone tests, that test.

    `moved` gives the old path of each file that git takes for renamed.
    """
    found = {}
    for test, source in added.items():
        file, name = split_id(test)
        old_file, parameters = moved.get(file, file), _parameters(test)
        same = [
            old
            for old, old_source in gone.items()
            if source and old_source == source and _parameters(old) == parameters
            if split_id(old)[0] == old_file or split_id(old)[1] == name
        ]
        if f"{old_file}::{name}" in gone:
            found[test] = f"{old_file}::{name}"
        elif len(same) == 1:
            found[test] = same[0]
    return found


def _parameters(test: str) -> str:
    file, name = split_id(test)
    return name.partition("[")[2] if file else ""
