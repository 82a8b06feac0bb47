"""One line that says what to install, for the features that need an extra."""

from __future__ import annotations

from importlib.util import find_spec

from pytest_clperf.model.errors import SettingError

_MODULES = {"report": ("jinja2", "plotly"), "history": ("msgspec", "ruptures")}


def require_extra(extra: str, feature: str) -> None:
    """Raise `SettingError` unless the extra is installed. Nothing of it is imported."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise SettingError(
            f"{feature} needs {' and '.join(missing)}: install the `{extra}` extra, "
            f'"pytest-clperf[{extra}]".'
        )
