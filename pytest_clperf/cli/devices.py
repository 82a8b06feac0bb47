"""`clperf devices`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from pytest_clperf.config.selection import NO_RUNTIME
from pytest_clperf.model.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list, one object per device")


def run(args: argparse.Namespace) -> int:
    from pytest_clperf.opencl.devices import discover

    listed = list(discover().values())
    if args.json:
        print(json.dumps([{"index": d.index, **asdict(d.info)} for d in listed], indent=2))
        return 0
    for device in listed:
        info = device.info
        say(f"{device.index}  {info.kind}  {info.slug}")
        say(f"     {info.name} ({info.platform}, driver {info.driver})")
    if not listed:
        print(NO_RUNTIME)
    return 0
