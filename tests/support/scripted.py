"""A device with known timestamps."""

from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.subject import Subject
from pytest_clperf.model.calls import Activity, Call, Command
from pytest_clperf.model.metrics import TIME_METRICS

ORIGIN = 7_000_000_000_000
"""The device's clock does not start where the host's does."""


class Scripted(Subject):
    """Each call queues a kernel, submits it after 2 µs, starts it after 5 µs, and returns 10 µs
    after its end. `duration(n)` is the n-th call's in ns; `lie(n, command)` may falsify it."""

    def __init__(self, duration=lambda n: 100_000, lie=lambda n, command: command):
        self.duration, self.lie, self.calls, self.now = duration, lie, 0, 1_000
        self.unread = []

    def call(self, careful=False, sample=False, primed=False):
        begin, length = self.now, round(self.duration(self.calls))
        queued = ORIGIN + begin
        stamps = queued, queued + 2_000, queued + 5_000, queued + 5_000 + length
        command = self.lie(self.calls, Command("kernel", "k", 0, *stamps))
        done = begin + length + 15_000
        self.calls, self.now = self.calls + 1, done + 4_000
        activity = Activity([command], {"launches": 1})
        self.unread.append(
            Call(begin, begin + 3_000, done, 6_000, activity, {"number": self.calls})
        )

    def read(self):
        calls, self.unread = self.unread, []
        return calls


def measure(device, **plan):
    sampler = CallSampler(device, Plan(**plan))
    sampler.warm_up()
    sampler.sample()
    return sampler


def stamps(command, change):
    fields = ("queued", "submit", "start", "end")
    return command._replace(**{name: round(change(getattr(command, name))) for name in fields})


def times(timing):
    """The values of each time metric that it has."""
    metrics = {name: getattr(timing, name) for name in TIME_METRICS}
    return {name: metric.values for name, metric in metrics.items() if metric}
