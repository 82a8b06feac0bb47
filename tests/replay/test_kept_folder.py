"""What `--cl-keep` writes, and what a replay makes of it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from made_up import record

from pytest_clperf import cli
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.model import launches as model
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import Judgement
from pytest_clperf.programs.replays import Replays
from pytest_clperf.replay.folder import INDEX, Folder
from pytest_clperf.replay.keeping import Keeper
from pytest_clperf.replay.launching import Replay
from pytest_clperf.replay.sources import reads_files, standalone
from pytest_clperf.session.options import Given

from harness import SLOW, WIDE

ADD = "kernel void add(global int *to, global int *from) { to[0] += from[0]; }"


def memory(folder, identity, *values):
    file = folder / f"{identity}-{values}"
    file.write_bytes(np.array(values, "i4").tobytes())
    return model.Memory(size=4 * len(values), file=file, identity=identity)


def launch(*memories, text=ADD, **more):
    more.setdefault("arguments", (model.Buffer(0), model.Buffer(1)))
    source = model.Expanded(text, ("-cl-nv-maxrregcount=32",), ())
    return model.Launch(kernel="add", source=source, global_size=(1,), memories=memories, **more)


def keep(path, *launches, **fields):
    (keeper := Keeper(path)).folder.check_may_be_written()
    keeper.folder.clear()
    (side := Kept()).launches = launches
    judged = record().replace(**{"comparison": Judgement("slower", "", baseline="main")} | fields)
    notes = keeper.add(judged, None, [side, side])
    keeper.finish("finished")
    return notes


@pytest.fixture
def kept(tmp_path):
    keep(tmp_path / "kept", launch(memory(tmp_path, 1, 1), memory(tmp_path, 2, 2)))
    return tmp_path / "kept"


def edit_index(folder, **changes):
    index = json.loads((folder / INDEX).read_text())
    for name, value in changes.items():
        (index if name in index else index["measurements"][0])[name] = value
    (folder / INDEX).write_text(json.dumps(index))


def link_elsewhere(folder):
    file = next(folder.glob("*.data"))
    file.symlink_to(file.rename(folder.parent / "outside"))


DAMAGE = {
    "has no clperf-kept.json": lambda folder: (folder / INDEX).unlink(),
    "cannot be understood": lambda folder: (folder / INDEX).write_text('{"format": 1, "aga'),
    "data is missing": lambda folder: next(folder.glob("*.data")).unlink(),
    "data was changed": lambda folder: next(folder.glob("*.data")).write_bytes(b"four"),
    "cl was changed or cut short": lambda folder: next(folder.glob("*.cl")).write_text(""),
    "is a link": link_elsewhere,
    "matching regex": lambda folder: edit_index(folder, sides=["../outside"] * 2),
    "has format 2": lambda folder: edit_index(folder, format=2),
    "did not finish": lambda folder: Folder(folder).clear(),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_damaged_folder_is_refused_before_anything_runs(kept, said, capsys):
    DAMAGE[said](kept)
    assert cli.main(["replay", str(kept)]) == 4
    assert said in capsys.readouterr().err


def test_a_source_may_not_read_the_machines_files(tmp_path, capsys):
    keep(tmp_path, launch(text='# /**/ inc\\\nlude "../other.h"', arguments=()))
    assert cli.main(["replay", str(tmp_path)]) == 4
    assert "includes another file" in capsys.readouterr().err


def test_only_an_earlier_runs_own_files_are_replaced(kept, tmp_path):
    (kept / "notes.json").write_text("mine")
    keep(kept, launch(arguments=()))
    assert (kept / "notes.json").read_text() == "mine" and not [*kept.glob("*.data")]
    with pytest.raises(StoreError, match="has other files in it"):
        keep(tmp_path)
    with pytest.raises(StoreError, match="is a file"):
        keep(kept / "notes.json")


def test_a_secret_among_the_build_options_is_not_kept(tmp_path):
    source = model.Source(text=ADD, options="-DAPI_KEY=kept-0f3a9c51e7", folder=tmp_path)
    keep(tmp_path, replace(launch(arguments=()), source=source))
    written = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "-DAPI_KEY=" in written and "0f3a9c51e7" not in written


def test_a_run_with_nothing_to_keep_replays_as_a_pass(tmp_path, capsys):
    Keeper(tmp_path).finish("finished")
    assert cli.main(["replay", str(tmp_path)]) == 0
    assert "nothing to replay" in capsys.readouterr().out


def test_a_limit_on_estimates_becomes_one_on_time_and_the_rest_is_named(tmp_path):
    limits = {"simulated:cost": 0.05, "builds": 0.0, "kernel:add": 0.2}
    on_host = Judgement("slower", "", metric="outside_commands")
    keep(tmp_path, launch(arguments=()), max_regression=limits, comparison=on_host)
    (entry,) = Folder(tmp_path).index().measurements
    assert entry.limits == {"device_time": 0.05, "kernel:add": 0.2}
    assert "outside_commands" in entry.left_out
    for flag, keeps_its_own in ((None, True), ("50%", False)):
        suite = Replays.of(
            folder := Folder(tmp_path), folder.index(), Given({"max_regression": flag})
        )
        assert ("max_regression" in suite.programs[0].keywords) == keeps_its_own


def test_headers_are_put_into_a_source_that_was_not_preprocessed(tmp_path, cl_timer):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/a.h").write_text('#pragma once\n#include "b.h"\nconstant int a = B;')
    (tmp_path / "my headers/b.h").write_text('#include "a.h"\n#define B N', encoding="utf-16")
    text = "#include <a.h>\n#include <a.h>\n#if 0\n#include <gone.h>\n#endif\n"
    text += "kernel void k(global int *out) { *out = a; }"
    source = model.Source(text=text, options='-I "my headers" -D N=7 -w', folder=tmp_path)
    whole, options = standalone(source)
    assert options == ("-D N=7",) and not reads_files(whole)
    assert cl_timer.build(whole, options).kernel_names == "k"


def replayed(path, queue):
    """The first memory after each of two calls, and how many copies a call makes."""
    folder = Folder(path)
    call = folder.check_call(folder.index().measurements[0].sides[0])
    replay, found = Replay(folder, call, queue), []
    for _ in range(2):
        replay.restore()
        replay()
        cl.enqueue_copy(queue, values := np.empty(call.sizes[0] // 4, "i4"), replay._buffers[0])
        found.append(values.tolist())
    return found, len(replay._steps) - sum(launch.count for launch in call.launches)


def test_each_launch_finds_its_own_data_and_no_more_is_copied(tmp_path, cl_timer):
    def add(to, amount, **more):
        return launch(memory(tmp_path, 1, to), memory(tmp_path, 2, amount), **more)

    keep(tmp_path / "chain", add(1, 2), add(3, 2), add(5, 40))  # the host has uploaded 40
    assert replayed(tmp_path / "chain", cl_timer.queue) == ([[45], [45]], 1)
    keep(tmp_path / "samples", add(1, 2, count=3))
    assert replayed(tmp_path / "samples", cl_timer.queue) == ([[3], [3]], 2)


def test_every_kind_of_argument_is_restored(tmp_path, cl_timer):
    text = """kernel void add(global int *to, global int *tail, global int *none, local int *spare,
        int2 pair, read_only image2d_t in, sampler_t near) {
        *to += *tail + !none + pair.y + read_imagei(in, near, (int2)(5, 1)).x; }"""
    layout = {"channel_order": cl.channel_order.RGBA, "channel_type": cl.channel_type.SIGNED_INT32}
    arguments = (
        *(model.Buffer(0), model.Buffer(1, 4096), model.Buffer(None), model.Local(64)),
        model.Value(np.array([0, 100], "i4").tobytes()),
        model.Image(memory=2, type=cl.mem_object_type.IMAGE2D, width=1, height=2, **layout),
        model.Sampler(
            normalized=False,
            addressing=cl.addressing_mode.CLAMP_TO_EDGE,
            filter=cl.filter_mode.NEAREST,
        ),
    )
    (tmp_path / "long").write_bytes(np.array([0] * 1024 + [10], "i4").tobytes())
    long = model.Memory(size=4100, file=tmp_path / "long", identity=2)
    pixels = memory(tmp_path, 3, 0, 0, 0, 0, 1000, 0, 0, 0)
    first = launch(model.Memory(size=4, identity=1), long, pixels, text=text, arguments=arguments)
    second = replace(first, memories=(memory(tmp_path, 1, 1111), long, pixels))
    keep(tmp_path / "kept", first, second)
    assert replayed(tmp_path / "kept", cl_timer.queue) == ([[2222], [2222]], 0)


def test_what_could_not_be_kept_fails_the_replay(project):
    notes = keep(project.path / "kept", model.LostLaunch("add", "it came from a binary"))
    assert notes == ["--cl-keep could not keep it: add: it came from a binary"]
    project.clperf("replay", "kept").expect(1, "cannot be timed: add: it came from a binary")


def test_keeping_needs_another_side(project):
    project.tests().run("--cl-keep=kept").expect(4, "--cl-keep does nothing without --cl-against")


def test_a_slowdown_is_replayed_without_the_project(project, tmp_path):
    project.tests("""
        def test_k(cl_timer, spin): cl_timer(spin)
        def test_same(cl_timer):
            cl_timer(cl_timer.build("kernel void k() {}").k, cl_timer.queue, (1,), None)
    """).commit()
    project.work(SLOW).run("--cl-against=HEAD", WIDE, f"--cl-keep={tmp_path}").expect(
        1, "kept 1 measurement in"
    )
    for name in ("test_it.py", "conftest.py", "work.txt"):
        (project.path / name).unlink()
    device = f"--cl-device={project.slug}"
    found = project.clperf("replay", tmp_path, device, "--cl-report=replay.md")
    found.expect(1, "test_k is slower: device_time", "limit 400%", "baseline: HEAD")
    assert "test_same" not in found.text and "slower" in Path("replay.md").read_text("utf-8")
