"""`clperf targets`."""

from __future__ import annotations

import argparse
import json
import shutil
import textwrap
from typing import Any

from pytest_clperf.simulate.targets import bundled, find_target
from pytest_clperf.simulate.targets.files import ALIASES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list, one object per target")


def run(args: argparse.Namespace) -> int:
    rows = [_row(name) for name in bundled()]
    if args.json:
        print(json.dumps(rows, indent=2))
        return 0
    width, indent = max(shutil.get_terminal_size().columns, 40), " " * 4
    for row in rows:
        aliases = "".join(f" (or {alias})" for alias in row["aliases"])
        print(f"{row['name']}{aliases}  {row['device']}")
        print(textwrap.fill(row["checked"], width, initial_indent=indent, subsequent_indent=indent))
    print(f"\nTheir files, to copy for one of your own, are in {bundled()['h100'].parent}")
    return 0


def _row(name: str) -> dict[str, Any]:
    target = find_target(name)
    return {
        "name": name,
        "aliases": [alias for alias in ALIASES if ALIASES[alias] == name],
        "device": target.device.get("board_name_amd") or target.device["name"],
        "maker": target.hardware.maker,
        "architecture": target.hardware.architecture,
        "checked": target.checked,
        "file": str(bundled()[name]),
    }
