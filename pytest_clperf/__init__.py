"""Time OpenCL kernels in pytest, and fail the run when they are too slow.

The names below load on first use, because this package is imported by every pytest run.

PYTEST_DONT_REWRITE
"""

from importlib import import_module

TYPE_CHECKING = False  # `typing` could come from the current folder, under `python -m`
if TYPE_CHECKING:
    from pytest_clperf.measure.timer import Timer
    from pytest_clperf.measure.timing import Comparison, KernelTiming, Metric, Timing, Verdict
    from pytest_clperf.model.errors import (
        BuildError,
        ClperfError,
        LimitError,
        MeasurementError,
        SettingError,
    )
    from pytest_clperf.session.timer import open_timer

__all__ = [
    "BuildError",
    "ClperfError",
    "Comparison",
    "KernelTiming",
    "LimitError",
    "MeasurementError",
    "Metric",
    "SettingError",
    "Timer",
    "Timing",
    "Verdict",
    "open_timer",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in ("model.errors", "measure.timing", "measure.timer", "session.timer"):
            module = import_module(f"{__name__}.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
