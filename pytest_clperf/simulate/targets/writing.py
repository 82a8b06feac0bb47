"""Write a whole target file for a real device."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from pytest_clperf.simulate.targets import queries
from pytest_clperf.simulate.targets.target import Target

Ask = Callable[[int], bytes | None]
"""From a query's number to the device's answer, or None where it has none."""
_FOR_A_RUNNER = {"global_mem_size": 4 << 30, "max_mem_alloc_size": 1 << 30}


def target_file(
    like: Target,
    ask_platform: Ask,
    ask_device: Ask,
    given: Mapping[str, Any],
    notes: Mapping[str, str],
) -> str:
    """`given` has `name` and other keys, and tables that go over those of `like`, a bundled target
    of the same maker. `notes` says for each of those tables where its figures come from."""
    platform, device = (
        _answers(queries.PLATFORM, ask_platform),
        _answers(queries.DEVICE, ask_device),
    )
    tables = msgspec.to_builtins(like) | {"platform": platform, "device": device}
    tables["matches"] = f"^{re.escape(device['name'])}$"
    memory = "global_mem_size" if like.is_nvidia else "max_mem_alloc_size"
    tables["driver"]["largest_allocation"] = device[memory]
    device |= {key: min(device[key], most) for key, most in _FOR_A_RUNNER.items()}
    for key, value in msgspec.to_builtins(dict(given)).items():
        tables[key] = tables.get(key, {}) | value if isinstance(value, dict) else value
    sources = dict.fromkeys(tables, f"As for the bundled {like.name}.") | {
        "platform": "The platform's own answers.",
        "device": "The device's own answers, but for its memory, which fits a hosted runner.",
    }
    return "\n".join(_lines(tables, "", sources | dict(notes))) + "\n"


def _answers(known: dict[str, tuple[int, queries.QueryForm]], ask: Ask) -> dict[str, Any]:
    told = ((name, form, ask(number)) for name, (number, form) in known.items())
    found = {name: form.unpack(data) for name, form, data in told if data is not None}
    implied = queries.implied(found)
    return {name: value for name, value in found.items() if implied.get(name) != value}


def _lines(table: Mapping[str, Any], path: str, notes: Mapping[str, str]) -> Iterator[str]:
    keys = {key: key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in table}
    for key, value in table.items():
        if value is not None and not isinstance(value, dict):
            yield f"{keys[key]} = {json.dumps(value, ensure_ascii=False)}"
    for key, value in table.items():
        if isinstance(value, dict):
            yield ""
            yield from (f"# {line}" for line in notes.get(key, "").splitlines())
            yield f"[{path}{keys[key]}]"
            yield from _lines(value, f"{path}{keys[key]}.", {})
