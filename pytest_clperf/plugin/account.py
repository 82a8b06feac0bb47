"""What the process that ran a test tells the one that reports. Under xdist it goes as JSON."""

from __future__ import annotations

import msgspec

from pytest_clperf.model.records import Measurement


class Filing(msgspec.Struct, frozen=True):
    """What pytest-benchmark files a test's entries under."""

    nodeid: str
    fullname: str
    name: str
    param: str | None
    group: str | None


class Account(msgspec.Struct, frozen=True, kw_only=True):
    filing: Filing
    test: str
    outcome: str
    uses_timer: bool
    measurements: list[Measurement] = []
    notes: list[str] = []
    matched: dict[str, bool] = {}
    """For each selector or pattern, the note to show if it matches in no test of the run."""
    overrides: list[str] = []
    """The keywords whose flags the test overrode."""
