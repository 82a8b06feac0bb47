"""Bring a run that an earlier release saved up to date. No other code knows of old files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

import msgspec

from pytest_clperf.config.naming import device_key
from pytest_clperf.model.records import DeviceInfo, Record
from pytest_clperf.model.runs import Run
from pytest_clperf.model.secrets import masked

Rename = Callable[[str], str]
"""Gives today's spelling of a test id, a measurement's name or a text parameter."""


class Saved(Record, frozen=True, kw_only=True):
    """A record as a file holds it. A key that `Record` gives up moves here, for `migrate`."""

    format: Literal[1]
    counts: dict[str, int] | None = None  # type: ignore[assignment]
    first_run: bool | None = None  # type: ignore[assignment]


def migrate(run: Run, saved: Sequence[Saved], rename: Rename) -> Run:
    """`run` with its records, in their order. An outline's records come here too, less readings."""
    # 0.1.0 does not say why a test failed. One measurement's limit fails all of its test's.
    limited = {
        (old.test, old.device.slug)
        for old in saved
        if any(check.fails for check in old.checks)
        or (old.verdict == "slower" and not old.accepted)
    }

    def record(old: Saved) -> Record:
        fields = msgspec.structs.asdict(old)
        del fields["format"]
        if old.failed_by_limit is None and old.outcome == "failed":
            fields["failed_by_limit"] = (old.test, old.device.slug) in limited
        if old.counts is None:  # 0.1.0 counts launches alone
            fields["counts"] = {} if old.launches is None else {"launches": old.launches}
            if old.launches is not None and old.most_launches not in (None, old.launches):
                fields["count_ranges"] = {"launches": (old.launches, old.most_launches)}
        if old.first_run is None:
            fields["first_run"] = old.subject == "test" and not old.warmup
        if old.comparison and old.comparison.reason.startswith("the device's work is identical"):
            fields["comparison"] = replace(
                old.comparison, code=old.comparison.code or "identical-work"
            )
        fields.update(
            test=rename(old.test if "::" in old.test else masked(old.test)),
            name=old.name and rename(old.name),
            params={k: rename(v) if isinstance(v, str) else v for k, v in old.params.items()},
            device=_with_key(old.device),
        )
        return Record(**fields)

    def place(old: str) -> str:
        for device in {record.device for record in saved}:
            if old.endswith(ending := f" on {device.key}"):
                return f"{rename(old.removesuffix(ending))} on {_with_key(device).key}"
        return old

    return replace(
        run,
        records=tuple(map(record, saved)),
        unmeasured=tuple(map(rename, run.unmeasured)),
        retired=tuple(map(place, run.retired)),
    )


@cache
def _with_key(device: DeviceInfo) -> DeviceInfo:
    return replace(device, key=device_key(device.platform, device.name))
