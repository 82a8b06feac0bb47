"""Command-line flags and ini keys. plugin/options.py gives their values meaning."""

from __future__ import annotations

import pytest

LIMITS = {
    "max_launch_overhead": (
        "TIME",
        "Fail a test whose median host time less device time is over TIME, such as 50us.",
    ),
    "max_device_time": ("TIME", "Fail a test whose median device time is over TIME, such as 2ms."),
    "max_host_time": ("TIME", "Fail a test whose median host time is over TIME, such as 3ms."),
    "max_regression": (
        "PERCENT",
        "The slowdown that fails a comparison (default: 10%), or limits by name, such as "
        "device_time=5%,counts=0%. As a flag without --cl-baseline or --cl-against, it compares "
        "with --benchmark-compare's run, else with last.",
    ),
}
_DEVICE = (
    "The devices to run on: all (default), gpu, cpu, accelerator, PLATFORM:DEVICE indexes, a slug, "
    "or part of a name; comma-separated. `clperf devices` lists them."
)
_RECORDER = (
    "What sees the OpenCL commands: native, pyopencl, or auto (default), which is native "
    "wherever its self-test passes."
)
_VALUES = {
    "baseline": (
        "REF",
        "Compare with saved runs: last, a run's name or number, a JSON file, or a git revision.",
    ),
    "processes": (
        "N",
        "The number of processes, this one included, that a saved measurement is drawn from "
        "(default: 3 to 6, as the noise calls for).",
    ),
    "against": (
        "REV_OR_DIR",
        "Time this checkout and another in turns: a git revision, REV... for the merge base of "
        "REV and HEAD, or a folder.",
    ),
    "against-setup": ("CMD", "A shell command that builds the other checkout of --cl-against."),
    "against-budget": (
        "TIME",
        "The most that --cl-against spends on one undecided measurement (default: 20s).",
    ),
    "timeout": ("TIME", "The longest that one call may take (default: 60s)."),
    "recorder": ("NAME", _RECORDER),
    "proof": (
        "on|off",
        "Whether a call whose code, arguments and inputs are the same on both sides needs no "
        "more evidence on its device time (default: on).",
    ),
    "trace": ("PATH", "Write a timeline of a few calls per measurement, as Trace Event JSON."),
}
_SWITCHES = {
    "accept": "Report changes without failing on them, and let this run, if saved, become last.",
    "auto": "Measure each test that enqueues OpenCL work and has no cl_timer, as it is written.",
    "strict": "Also fail on new, incomparable and inconclusive, and when there is no device.",
}


def flag_of(keyword: str) -> str:
    return "--cl-" + keyword.replace("_", "-")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clperf", "OpenCL timing (pytest-clperf)")
    group.addoption("--cl-device", action="append", metavar="SEL", help=_DEVICE)
    parser.addini("cl_device", f"{_DEVICE} The flag, PYOPENCL_TEST and PYOPENCL_CTX come first.")
    for keyword, (metavar, text) in LIMITS.items():
        group.addoption(flag_of(keyword), metavar=metavar, help=text.replace("%", "%%"))
        parser.addini(f"cl_{keyword}", f"The default for {flag_of(keyword)}'s limit.")
    for name, (metavar, text) in _VALUES.items():
        group.addoption(f"--cl-{name}", metavar=metavar, help=text)
    group.addoption(
        "--cl-report",
        action="append",
        metavar="PATH",
        help="Write a report, in the format of its ending: .html, .md or .csv. May be repeated.",
    )
    group.addoption(
        "--cl-accept-only",
        action="append",
        metavar="PATTERN",
        help="As --cl-accept, for the measurements whose id holds PATTERN. May be repeated.",
    )
    parser.addini("cl_recorder", _RECORDER)
    for name, text in _SWITCHES.items():
        group.addoption(f"--cl-{name}", action="store_true", default=None, help=text)
