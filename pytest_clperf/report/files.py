"""Reports as files: the ending of the path picks the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.model.errors import SettingError
from pytest_clperf.report.csv import csv_table
from pytest_clperf.report.html import report_page
from pytest_clperf.report.markdown import markdown_summary
from pytest_clperf.store.files import check_writable, write_whole

_Format = Callable[[Outcome], Iterable[str]]
_FORMATS: dict[str, _Format] = {
    ".html": report_page,
    ".md": markdown_summary,
    ".csv": csv_table,
}
_EXTRAS = {"report": ("jinja2", "plotly"), "history": ("ruptures",)}


def require_extra(extra: str, feature: str) -> None:
    """Raise `SettingError` unless the extra is installed. Nothing of it is imported."""
    if missing := [module for module in _EXTRAS[extra] if find_spec(module) is None]:
        raise SettingError(
            f"{feature} needs {' and '.join(missing)}: install the `{extra}` extra, "
            f'"pytest-clperf[{extra}]".'
        )


def check_report_path(path: Path, flag: str = "--cl-report") -> None:
    """Raise now whatever would keep `write_report` from writing `path` later."""
    if _format(path, flag) is report_page:
        require_extra("report", f"{flag}: an HTML report")
    check_writable(path)


def check_trace_path(path: Path) -> None:
    """Taken for a switch, the flag would swallow the name of a test file, and write over it."""
    if path.suffix.lower() != ".json":
        raise SettingError(
            f"--cl-trace takes the file to write, and {path} does not end in .json. "
            "Use --cl-trace=trace.json."
        )
    check_writable(path)


def write_report(path: Path, outcome: Outcome) -> None:
    write_whole(path, _format(path, "report")(outcome))


def _format(path: Path, flag: str) -> _Format:
    if (chosen := _FORMATS.get(path.suffix.lower())) is None:
        *others, last = _FORMATS
        raise SettingError(
            f"{flag}: cannot tell the format of {path} from its ending. "
            f"End the name in {', '.join(others)} or {last}."
        )
    return chosen
