"""The resources that CTest would give a test that runs alone, as its environment."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.text import decode
from pytest_clperf.programs.ctest_listing import TEST_FILE

_GROUP = "CTEST_RESOURCE_GROUP"


def declared_file(build: Path) -> Path | None:
    """The one that the project names, or that one of its tests writes. The listing has neither."""
    tests = decode(path.read_bytes()) if (path := build / TEST_FILE).is_file() else ""
    if found := re.search(r'\b(?:CTEST|GENERATED)_RESOURCE_SPEC_FILE "([^"]+)"', tests):
        return build / found[1]
    folders = re.findall(r'^subdirs\("(.+)"\)$', tests, re.M)
    return next(filter(None, (declared_file(build / folder) for folder in folders)), None)


def variables(groups: Sequence[Mapping[str, Any]], file: Path) -> dict[str, str]:
    """`groups` are a test's `RESOURCE_GROUPS`, and `file` says what the machine has."""
    needs: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for number, group in enumerate(groups):
        for need in group["requirements"]:
            needs[need[".type"]].append((number, need["slots"]))
    stock = _stock(file) if needs else {}
    given: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for kind in sorted(needs):
        largest_first = sorted(needs[kind], key=lambda need: -need[1])
        if (ids := _fit([slots for _, slots in largest_first], stock.get(kind, {}))) is None:
            raise MeasurementError(
                f"it was not run: its RESOURCE_GROUPS ask for more {kind} than {file} has"
            )
        for (number, slots), name in zip(largest_first, ids, strict=True):
            given[number][kind].append(f"id:{name},slots:{slots}")
    found = {f"{_GROUP}_COUNT": str(len(groups))}
    for number, kinds in given.items():
        found[f"{_GROUP}_{number}"] = ",".join(kinds)
        found |= {f"{_GROUP}_{number}_{kind.upper()}": ";".join(kinds[kind]) for kind in kinds}
    return found


def _stock(file: Path) -> dict[str, dict[str, int]]:
    """By type and id, the slots of each resource."""
    try:
        (local,) = json.loads(decode(file.read_bytes()))["local"]
        return {
            kind: {unit["id"]: int(unit.get("slots", 1)) for unit in units}
            for kind, units in local.items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = getattr(error, "strerror", None) or "it is not in CTest's format"
        raise MeasurementError(f"cannot read the resource file {file}: {why}. Mend it.") from None


def _fit(needs: Sequence[int], free: Mapping[str, int]) -> list[str] | None:
    """A resource for each need. The earliest is preferred, since a test sees only one device."""
    if not needs:
        return []
    tried = set()  # resources with as much room are alike
    for name, room in free.items():
        if room >= needs[0] and room not in tried:
            tried.add(room)
            if (rest := _fit(needs[1:], {**free, name: room - needs[0]})) is not None:
                return [name, *rest]
    return None
