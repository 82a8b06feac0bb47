"""`clperf bisect`: the first commit that is slower than a good one."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_clperf.bisect import search as bisect
from pytest_clperf.bisect.commits import BisectedProject, BrokenCommitError, CheckedOutCommits
from pytest_clperf.bisect.search import Judged, SearchResult, State
from pytest_clperf.cli import gating
from pytest_clperf.cli.ctest import suite_of
from pytest_clperf.cli.project import find_settings, flags_of
from pytest_clperf.cli.run import add_name_flag, programs_of
from pytest_clperf.config.flags import FLAGS, flag_of
from pytest_clperf.git import find_commit, git, why_no_commit
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import DeviceInfo, Record
from pytest_clperf.model.text import say
from pytest_clperf.model.units import format_change, format_tally, some_of
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.plugin import run_as_worker
from pytest_clperf.report import messages
from pytest_clperf.session.options import Given, Options
from pytest_clperf.workers.suites import PytestSuite, Suite

_FOUND, _NOT_FOUND = 0, 1
_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s GOOD [BAD] [--setup CMD] [FLAG]...\n"
        "  [-- PYTEST_ARGS... | --run [-- COMMAND...] | --ctest [BUILD_DIR] [-- CTEST_ARGS...]]"
    )
    parser.add_argument("good", metavar="GOOD", help="a commit from before the slowdown")
    parser.add_argument(
        "bad", metavar="BAD", nargs="?", default="HEAD", help="a slower one (default: HEAD)"
    )
    parser.add_argument(
        "--setup",
        dest="cl_against_setup",
        metavar="CMD",
        help="a shell command that builds a commit",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--run", dest="is_program", action="store_true", help="bisect a program")
    add("--ctest", dest="build_dir", nargs="?", const="", help="bisect the tests of CTest")
    add_name_flag(parser)
    gating.add_program_flags(parser)
    gating.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    with contextlib.ExitStack() as stack:
        return _bisect(_project(args, stack), args)


def _bisect(project: BisectedProject, args: argparse.Namespace) -> int:
    good, bad = _ends(project.top, args.good, args.bad)
    commits = CheckedOutCommits(project, bad, _hold, say)

    def title(commit: str) -> str:
        style = "--no-show-signature", "--abbrev=10", "--format=%h %s"
        return git(project.top, "log", "-1", *style, commit, "--")

    try:
        say(f"comparing {title(bad)} with {title(good)}")
        return narrow(commits, good, bad, commits.compare_all(good), title)
    except BrokenCommitError as error:
        say(*str(error).splitlines(), "no commit can be named: choose ends that build")
        return _NOT_FOUND
    finally:
        commits.close()


def narrow(
    commits: bisect.Commits, good: str, bad: str, ends: Judged, title: Callable[[str], str]
) -> int:
    """From the verdicts on `bad` against `good` to the last line of the output."""
    followed = bisect.slower(ends)
    for record in ends.values():
        if record.verdict not in ("ok", "faster", None):
            lines = _verdict(record)  # a slowdown's causes are given with its commit
            say(*(lines[:1] if record.verdict == "slower" else lines))
    if not followed:
        is_sure = bisect.state_of(ends) == "good"
        say(f"{bad[:10]} is not {'slower' if is_sure else 'shown to be slower'} than {good[:10]}")
        return _NOT_FOUND

    def show(commit: str, state: State, judged: Judged, left: int) -> None:
        suspects = format_tally(left, "suspect")
        say(f"{state:<12}  {title(commit)}{_figure(judged, state)}; {suspects}")
        if state in ("inconclusive", "skipped"):
            undecided = (r.comparison for r in judged.values() if r.verdict not in ("ok", "faster"))
            reasons = dict.fromkeys(found.reason for found in undecided if found)
            say(*(f"  {line}" for reason in reasons for line in _ends_of(reason)))

    found = bisect.search(commits, good, bad, followed, show)
    say("", *_conclusion(found, followed, title))
    return _FOUND if found.culprit else _NOT_FOUND


def _conclusion(
    found: SearchResult, followed: Judged, title: Callable[[str], str]
) -> Iterator[str]:
    last = found.suspects[-1]
    if len(found.suspects) > 1:
        yield from map(title, found.suspects[-_MOST_LISTED:])
        count = len(found.suspects)
        yield f"no single commit can be named: it is one of the {count} in {found.good}..{last}"
        return
    yield from (title(last), f"against its parent, {title(found.good)}:")
    for record in found.judged.values():
        yield from _verdict(record)
    if others := [record.label for key, record in followed.items() if key not in found.judged]:
        yield f"slower because of other commits, so bisect them on their own: {some_of(others, 20)}"
    if not found.culprit:
        yield (
            f"no single commit can be named: the limit is passed at {last[:10]}, which is not "
            "measurably slower than its parent. Try a lower --cl-max-regression"
        )
        return
    if not bisect.slower(found.judged):
        yield "it passes the limit only together with smaller, earlier steps"
    yield f"first slower commit: {last}"


def _verdict(record: Record) -> list[str]:
    return messages.verdict_lines(record, False, f"{record.label} on {record.device.slug}")


def _figure(judged: Judged, state: State) -> str:
    changes = [r.comparison.change for r in judged.values() if r.comparison]
    known = [change for change in changes if change is not None]
    return f" ({format_change(max(known))})" if known and state != "skipped" else ""


def _ends_of(reason: str) -> list[str]:
    """A failed build's output is long, and ends with its error."""
    first, *rest = reason.strip().splitlines()
    return [first, *rest[-3:]]


def _project(args: argparse.Namespace, stack: contextlib.ExitStack) -> BisectedProject:
    folder = Path.cwd().resolve()
    try:
        top = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
    except SettingError as error:
        raise SettingError(f"bisect needs a git repository: run it in a clone ({error})") from None
    suite: Suite
    if args.is_program or args.build_dir is not None:
        _refuse_comparison(args)
        args.cl_against = args.good  # this beats what clperf.toml would compare with
        suite = stack.enter_context(programs_of(args)) if args.is_program else suite_of(args)
        given, root = suite.given, Path(suite.root).resolve()
    else:
        words = [word for name in FLAGS if FLAGS[name].in_ini for word in _flag_words(args, name)]
        words += args.after_dashes
        path = str(folder), *sys.path
        suite = PytestSuite(main=run_as_worker, arguments=tuple(words), import_path=path)
        gating.add_flags(parser := argparse.ArgumentParser(add_help=False))
        parser.parse_known_args(args.after_dashes, args)
        _refuse_comparison(args)
        given, root = Given(flags_of(args), find_settings()[2]), folder
    if given.flags["keep"]:
        raise SettingError("bisect keeps no launches: use --cl-keep on the commit that it names.")
    budget = given.flags["against_budget"] or "60s"
    flags = {**given.flags, "against": args.good, "against_budget": budget}
    return BisectedProject(top, folder, suite, Options(Given(flags, given.ini), folder, None), root)


def _refuse_comparison(args: argparse.Namespace) -> None:
    if args.cl_against or args.cl_baseline:
        raise SettingError(
            "bisect chooses what to compare: leave out --cl-against and --cl-baseline."
        )


def _flag_words(args: argparse.Namespace, name: str) -> list[str]:
    """The flag as it was typed, for pytest."""
    value = getattr(args, f"cl_{name}")
    if not isinstance(value, (str, list)):
        return [flag_of(name)] if value else []
    return [f"{flag_of(name)}={text}" for text in ([value] if isinstance(value, str) else value)]


def _ends(top: Path, good: str, bad: str) -> tuple[str, str]:
    found = []
    for revision in (good, bad):
        if (commit := find_commit(top, revision)) is None:
            raise SettingError(
                f"{revision!r} is no revision of {top}. {why_no_commit(top, revision)}"
            )
        found.append(commit)
    base = find_commit(top, "...".join(found))
    if found[0] == found[1]:
        raise SettingError(f"{good} and {bad} are one commit. GOOD is from before the slowdown.")
    if base == found[1]:
        raise SettingError(f"{good} is newer than {bad}. Name the older, good commit first.")
    if base != found[0]:
        both = f"{good}...{bad}"
        cure = f"Start from their merge base, {both}" if base else why_no_commit(top, both)
        raise SettingError(f"{good} is no ancestor of {bad}. {cure}")
    return found[0], found[1]


def _hold(info: DeviceInfo) -> contextlib.AbstractContextManager[None]:
    from pytest_clperf.opencl import devices

    same = (
        device for device, listed in devices.discover().items() if listed.info.slug == info.slug
    )
    return device_lock(next((devices.hardware_id(device, info) for device in same), "cpu"), say)
