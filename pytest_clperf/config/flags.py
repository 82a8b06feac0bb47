"""The `--cl-` flags, for pytest and for `clperf` alike. session/options.py gives them meaning."""

from __future__ import annotations

from typing import Any, NamedTuple


class Flag(NamedTuple):
    metavar: str | None
    """None for a switch."""
    help: str
    repeats: bool = False
    in_ini: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        """For argparse."""
        told = {"help": self.help.replace("%", "%%"), "default": None}
        if self.metavar is None:
            return told | {"action": "store_true"}
        return told | {"metavar": self.metavar, "action": "append" if self.repeats else "store"}


def _limit(what: str, example: str) -> Flag:
    text = f"Fail a measurement whose median {what} is over TIME, such as {example}."
    return Flag("TIME", text, in_ini=True)


LIMITS = {
    "max_launch_overhead": _limit("host time less device time", "50us"),
    "max_device_time": _limit("device time", "2ms"),
    "max_host_time": _limit("host time", "3ms"),
    "max_regression": Flag(
        "PERCENT",
        "The slowdown that fails a comparison (default: 10%), or limits by name, such as "
        "device_time=5%,builds=0%. As a flag without --cl-baseline or --cl-against, it compares "
        "with --benchmark-compare's run, else with last.",
        in_ini=True,
    ),
}
FLAGS = {
    "device": Flag(
        "SEL",
        "The devices to run on: all (default), gpu, cpu, accelerator, PLATFORM:DEVICE indexes, a "
        "slug, or part of a name; comma-separated. `clperf devices` lists them.",
        repeats=True,
        in_ini=True,
    ),
    "target": Flag(
        "GPU",
        "The GPU that the code is for: nvidia, amd, or a model such as h100. Kernels are judged by "
        "simulation for it, and not by their time on the device that runs them.",
        in_ini=True,
    ),
    "explain": Flag(None, "Simulate each kernel, and show the source lines that cost most."),
    "fill": Flag(
        None,
        "With a target, compare kernels by their cost for each work-item on a GPU that stays "
        "full. For tests whose launches are smaller than those in production.",
        in_ini=True,
    ),
    **LIMITS,
    "baseline": Flag(
        "REF", "Compare with saved runs: last, a run's name or number, a file, or a git revision."
    ),
    "processes": Flag(
        "N",
        "The number of processes, this one included, that a saved measurement is drawn from "
        "(default: 3 to 6, as the noise calls for).",
    ),
    "against": Flag(
        "REV_OR_DIR",
        "Time this checkout and another in turns: a git revision, REV... for the merge base of "
        "REV and HEAD, or a folder. With . the two sides differ only by the next flags.",
    ),
    "against_env": Flag("NAME=VALUE", "Set a variable on the other side alone.", repeats=True),
    "against_python": Flag("PATH", "The other side's Python, with its own packages."),
    "against_setup": Flag("CMD", "A shell command that builds a side. It is run on both."),
    "against_budget": Flag(
        "TIME", "The most that --cl-against spends on one undecided measurement (default: 20s)."
    ),
    "keep": Flag(
        "FOLDER",
        "With --cl-against, write both sides' launches, source and data for each measurement that "
        "is slower or inconclusive. `clperf replay FOLDER` times them on another machine.",
    ),
    "budget": Flag(
        "TIME", "The most that all measuring again may take. What is left is inconclusive."
    ),
    "timeout": Flag("TIME", "The longest that one call may take (default: 60s)."),
    "recorder": Flag(
        "NAME",
        "What sees the OpenCL commands: native, pyopencl, or auto (default), which is native "
        "wherever its self-test passes.",
        in_ini=True,
    ),
    "proof": Flag(
        "on|off",
        "Whether a comparison may end early where both sides do the same work and their times "
        "agree (default: on).",
    ),
    "trace": Flag("PATH", "Write a timeline of a few calls per measurement, as Trace Event JSON."),
    "report": Flag(
        "PATH", "Write a report, in the format of its ending: .html, .md or .csv.", repeats=True
    ),
    "accept_only": Flag(
        "ID", "As --cl-accept, for one file, class, test or program; * is any text.", repeats=True
    ),
    "accept": Flag(
        None, "Report changes without failing on them, and let this run, if saved, become last."
    ),
    "auto": Flag(
        None, "Measure each test that enqueues OpenCL work and has no cl_timer, as it is written."
    ),
    "strict": Flag(
        None, "Also fail on whatever was not decided: new, incomparable, inconclusive or missing."
    ),
}


def flag_of(keyword: str) -> str:
    return "--cl-" + keyword.replace("_", "-")
