"""Where a run is saved, in pytest-benchmark's format. Under pytest, its flags and hooks apply."""

from __future__ import annotations

import platform
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest_benchmark
from pytest_benchmark import utils
from pytest_benchmark.stats import Metadata

from pytest_clperf.gate.one_run import Filing
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Measurement
from pytest_clperf.model.text import printable
from pytest_clperf.store import runs


@dataclass(kw_only=True)
class Archive:
    storage: Path | None
    """None where runs are not kept in files."""
    json_path: Path | None = None
    run_name: str | None = None
    """What follows the number in the name of the saved file, if there is to be one."""
    saves_data: bool = False
    is_saving: bool = False
    disabled: bool = False
    """Nothing is timed: `--benchmark-disable`."""

    @staticmethod
    def automatic_name() -> str:
        return str(utils.get_tag())

    @property
    def storage_folder(self) -> Path:
        if self.storage is None:
            raise SettingError("baselines are read from files: give --benchmark-storage a folder.")
        return self.storage

    @property
    def machine_id(self) -> str:
        return str(utils.get_machine_id())

    @cached_property
    def commit_info(self) -> dict[str, Any]:
        return dict(utils.get_commit_info())

    def document(self, entries: Sequence[Any] | None, with_data: bool) -> dict[str, Any]:
        """The saved run; without `entries`, the head of one that has yet to finish."""
        facts = ("node", "processor", "machine", "python_implementation", "python_version")
        return {
            "machine_info": {name: getattr(platform, name)() for name in (*facts, "system")},
            "commit_info": self.commit_info,
            "benchmarks": [entry.as_dict(include_data=with_data) for entry in entries or ()],
            "datetime": datetime.now(timezone.utc).isoformat(),
            "version": pytest_benchmark.__version__,
        }

    def entry(self, measurement: Measurement, filing: Filing) -> Any:
        """pytest-benchmark's object for one measurement; `as_dict` gives its saved form."""
        record, data = measurement.record, memoryview(measurement.data).cast("d")
        fixture = SimpleNamespace(
            name=printable(filing.name + record.suffix),
            fullname=printable(filing.nodeid + record.suffix),
            group=filing.group,
            param=filing.param,
            params={**record.params, "cl_device": record.device.slug},
            extra_info={"clperf": runs.record_to_json(record)},
            cprofile_stats=None,
            has_error=False,
        )
        entry = Metadata(fixture, iterations=1, options={"timer": f"clperf {record.headline}"})
        entry.stats.data = array("d", data) if self.storage else list(data)
        entry.stats.as_dict()  # caches the statistics, so that their sorted copy can go
        vars(entry.stats).pop("sorted_data", None)
        return entry
