"""The errors that users see. Each message names the cause and the remedy."""

from pytest_clperf.model.secrets import concealed
from pytest_clperf.model.text import inert


class ClperfError(Exception):
    """Base of every error that the plugin raises on purpose."""

    def __str__(self) -> str:
        return inert(concealed(super().__str__()))  # it may quote a kernel or a program


class SettingError(ClperfError, ValueError):
    """A flag, ini key, marker or option that cannot be used as written."""


class StoreError(ClperfError):
    """A saved run or a report that cannot be found, read or written."""


class BuildError(ClperfError):
    """A program that cannot be read or compiled."""


class MeasurementError(ClperfError):
    """A call that cannot be timed. No number is stored for it."""


class LimitError(ClperfError):
    """A limit that a measurement broke, or that could not be checked, outside pytest."""


class HangError(MeasurementError):
    """A call that outlasted `--cl-timeout` and still occupies its device."""
