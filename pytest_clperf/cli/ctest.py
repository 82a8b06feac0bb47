"""`clperf ctest`: gate each test of a CMake project."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_clperf.cli import gating
from pytest_clperf.cli.project import Project
from pytest_clperf.model.errors import SettingError
from pytest_clperf.programs.ctest import CTestSuite
from pytest_clperf.programs.ctest_listing import TEST_FILE, USUAL_TIMEOUT
from pytest_clperf.session.options import Given, Options

_OTHER_MODES = ("-D", "--dashboard", "-M", "--test-model", "-T", "--test-action", "-S", "--script")
_REFUSED = {
    "--preset": "its environment is not in CTest's listing. Name its build folder and its filters",
    "--test-dir": "name the build folder before --",
    "--output-junit": "use --junitxml, before --",
    "--rerun-failed": "each side has failures of its own. Select tests with -R",
    "--build-and-test": "build with --cl-against-setup",
    **dict.fromkeys(
        _OTHER_MODES, "no dashboard or script is run. Name the build folder and filters"
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "clperf ctest [FLAG]... [BUILD_DIR] [-- CTEST_ARGS...]"
    parser.add_argument(
        "build_dir",
        metavar="BUILD_DIR",
        nargs="?",
        help="The build folder (default: this folder if it is one, else build).",
    )
    gating.add_program_flags(parser)
    gating.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    return gating.gate(args, suite_of(args), is_whole=True)


def suite_of(args: argparse.Namespace) -> CTestSuite:
    project = Project(args)
    words = args.after_dashes or project.ctest_args
    for flag in (word.partition("=")[0] for word in words):
        if flag in _REFUSED:
            raise SettingError(f"ctest's {flag} cannot be used here: {_REFUSED[flag]}.")
    parser = argparse.ArgumentParser("ctest", add_help=False, allow_abbrev=False)
    parser.add_argument("-C", "--build-config")
    parser.add_argument("--timeout")
    parser.add_argument("--resource-spec-file")
    # Choosing other tests for one run does not undo the file's configuration.
    from_the_file, _ = parser.parse_known_args(project.ctest_args)
    known, selection = parser.parse_known_args(words, from_the_file)
    theirs = None if known.timeout in (None, "0") else f"{known.timeout}s"
    timeout = project.given.flags["timeout"] or theirs
    given = Given(
        {**project.given.flags, "timeout": timeout or f"{USUAL_TIMEOUT:g}s"}, project.given.ini
    )
    usual = Path() if Path(TEST_FILE).exists() else project.root / "build"
    return CTestSuite(
        given,
        str(project.root),
        build=str(Path(args.build_dir or project.build_dir or usual).absolute()),
        selection=selection,
        configuration=known.build_config,
        timeout=Options(given, Path.cwd(), None).timeout if timeout else None,
        resource_file=known.resource_spec_file and str(Path(known.resource_spec_file).absolute()),
        keywords=project.keywords,
    )
