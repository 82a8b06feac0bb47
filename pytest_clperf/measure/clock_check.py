"""Judge a device's clock by how it behaves against the wall clock."""

from __future__ import annotations

from pytest_clperf.model.calls import Call

_TOLERANCE, _SLACK_NS = 1.1, 20_000


class ClockCheck:
    """Each call's last END falls inside the call, which bounds how far the clock moved since."""

    def __init__(self) -> None:
        self._first: tuple[int, int, int] | None = None
        self._last_end = 0
        self._steps = self._still = self._back = self._scaled = 0
        self._scale = 1.0

    def add(self, call: Call, end: int) -> None:
        begin = call.begin - call.lead
        if self._first is None:
            self._first = begin, call.done, end
        else:
            first_begin, first_done, first_end = self._first
            least, most, moved = begin - first_done, call.done - first_begin, end - first_end
            self._steps += 1
            self._still += end == self._last_end
            self._back += end < self._last_end
            if not least / _TOLERANCE - _SLACK_NS <= moved <= most * _TOLERANCE + _SLACK_NS:
                # Start again from here, so that one jump is not blamed on every later call.
                self._scaled += 1
                self._scale = moved / ((least + most) / 2)
                self._first = begin, call.done, end
        self._last_end = end

    @property
    def fault(self) -> str | None:
        if self._still > 0.9 * self._steps:
            return "the device's timestamps do not advance"
        if self._back > max(1, 0.1 * self._steps):
            return "the device's clock runs backwards"
        if self._scaled > 2 or (self._scaled and self._steps < 6):
            how = "fast" if self._scale > 1 else "slow"
            return f"the device's clock runs too {how}: {self._scale:.3g} times the wall clock"
        return None
