"""The timeline, as JSON and as Chromium's Performance panel reads it."""

import json
from itertools import pairwise

import made_up
import pytest

from pytest_clperf.model.calls import Command, TracedCall
from pytest_clperf.model.records import Measurement
from pytest_clperf.report.trace import write_trace

DEVICE_ORIGIN = 1_700_000_000_000_000_000
READ_IN_DEVTOOLS = """async (text) => {
  const { TraceModel } = await import("./models/trace/trace.js");
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(text).traceEvents);
  const parsed = model.parsedTrace?.() ?? model.traceParsedData();
  return [...(parsed.data ?? parsed).Renderer.processes.values()]
    .flatMap((process) => [...process.threads.values()])
    .flatMap(({ name, tree }) => {
      const walk = (node) => [node.entry, ...node.children.flatMap(walk)];
      return [...tree.roots].flatMap(walk).map((e) => [name, e.name, e.ts, e.ts + e.dur]);
    });
}"""


def command(name, queue, *microseconds, kind="kernel"):
    return Command(kind, name, queue, *(DEVICE_ORIGIN + 1000 * at for at in microseconds))


def call(*commands, begin=5_000_000, lead=0):
    return TracedCall(begin, begin + 20_000, begin + 200_000, list(commands), lead)


TWO_QUEUES = call(
    command("left", 0, 0, 4, 10, 100),
    command("after", 0, 2, 6, 100, 150),
    command("right", 1, 5, 8, 40, 120),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def slices(path, *results):
    """Each slice as (track, name, start, end), in microseconds."""
    write_trace(path, results)
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    return [
        (tracks[e["pid"], e["tid"]], e["name"], e["ts"], e["ts"] + e["dur"])
        for e in events
        if e["ph"] == "X"
    ]


def test_the_first_queued_stamp_is_where_the_call_begins(path):
    one = call(command("k", 0, 0, 4, 10, 100))
    assert slices(path, Measurement(made_up.record("test_k"), trace=(one,))) == [
        ("host", "test_k", 0, 200),
        ("host", "enqueue", 0, 20),
        ("host", "wait", 20, 200),
        ("queue 0 waiting", "k queued", 0, 4),
        ("queue 0 waiting", "k submitted", 4, 10),
        ("queue 0", "k", 10, 100),
    ]


def test_no_two_slices_overlap_on_a_queues_track(path):
    unordered = call(command("a", 0, 0, 1, 10, 90), command("b", 0, 2, 3, 50, 120))
    found = slices(path, Measurement(made_up.record(), trace=(TWO_QUEUES, unordered)))
    on_queues = sorted((track, start, end) for track, _, start, end in found if track != "host")
    assert len(on_queues) == 15
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(on_queues))


def test_measurements_from_different_clocks_follow_one_another(path):
    late, early = call(begin=10**15), call(begin=7)
    results = [Measurement(made_up.host_only("t"), trace=(each,)) for each in (late, early)]
    first, second = (each for each in slices(path, *results) if each[1] == "t")
    assert first[3] < second[2] < 2 * first[3]


def test_stamps_out_of_order_are_not_drawn(path):
    odd = call(
        command("late_submit", 0, 0, 30, 10, 50),
        command("backwards", 0, 1, 2, 90, 60),
        Command("kernel", "unstamped", 0, 0, 0, 0, 0),
    )
    found = slices(path, Measurement(made_up.record(), trace=(odd,)))
    assert [name for track, name, *_ in found if track != "host"] == ["late_submit"]


def test_untrusted_device_times_leave_only_the_host(path):
    found = slices(path, Measurement(made_up.host_only(), trace=(TWO_QUEUES,)))
    assert {track for track, *_ in found} == {"host"}


def test_a_bracket_opens_before_the_call(path):
    bracket = call(command("", 0, 0, 0, 50, 200, kind="bracket"), lead=30_000)
    found = slices(path, Measurement(made_up.record("t", capture="bracket"), trace=(bracket,)))
    assert found[0] == ("host", "t", 30, 230)
    assert found[3:] == [("queue 0", "bracket (upper bound)", 0, 150)]


def test_nothing_traced_is_an_empty_trace(path):
    assert slices(path, Measurement(made_up.record())) == []


def test_chromium_keeps_every_slice_and_two_queues_overlap(page, path):
    written = slices(path, Measurement(made_up.record(), trace=(TWO_QUEUES,)))
    page.goto("devtools://devtools/bundled/trace_app.html")
    read = page.evaluate(READ_IN_DEVTOOLS, path.read_text(encoding="utf-8"))
    assert sorted(map(tuple, read)) == sorted(written)
    left, right = (next(s for s in read if s[1] == name) for name in ("left", "right"))
    assert (left[0], right[0]) == ("queue 0", "queue 1")
    assert left[2] < right[2] < left[3]
