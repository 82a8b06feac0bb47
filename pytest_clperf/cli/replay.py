"""`clperf replay`: time the launches that `--cl-keep` wrote, without the project."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_clperf.cli import gating
from pytest_clperf.cli.project import flags_of
from pytest_clperf.model.text import say
from pytest_clperf.programs.replays import Replays
from pytest_clperf.replay.folder import Folder
from pytest_clperf.session.options import Given

_FLAGS = (
    *("device", "max_regression", "max_device_time", "against_budget", "budget", "timeout"),
    *("recorder", "proof", "trace", "report", "accept_only", "accept", "strict"),
)
"""The others choose a side or a target, or are about the host, whose work is not kept."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="What --cl-keep wrote.")
    gating.add_flags(parser, _FLAGS)


def run(args: argparse.Namespace) -> int:
    folder = Folder(args.folder.absolute())
    index = folder.index()
    suite = Replays.of(folder, index, Given(flags_of(args)))
    if index.ending != "finished":
        say(f"clperf: the kept run ended early ({index.ending}), and lacks some tests")
    if not suite.programs:
        say("clperf: nothing to replay: no measurement of the run was slower or inconclusive")
        return int(index.ending != "finished")
    if index.target and not args.quiet:
        say(f"clperf: these kernels and sizes are those chosen for {index.target}")
    return gating.gate(args, suite, is_whole=False)
