import os
import subprocess
import sys

import pytest

from pytest_clperf.sides.isolation import Isolation
from pytest_clperf.workers.messages import Done


@pytest.fixture
def sides(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours / "data", *(side / n for side in (ours, theirs) for n in ("a", "b c"))):
        folder.mkdir(parents=True)
    return ours, theirs


@pytest.fixture
def isolation(sides):
    return Isolation(*sides, sides[0], sides[0].parent / "notes")


@pytest.mark.parametrize(
    "value",
    [
        "{side}/b c",
        os.pathsep.join(["{side}/a", "", "/usr", "{ours}/data", "{side}/b c"]),
        "{side}/a;{side}/b c",
        "{side}/a,{side}/b c",
        '-I{side}/a -I "{side}/b c" --from={side}/a -w',
        "{ours}/data",
        "a plain value",
    ],
)
def test_each_path_in_a_variable_moves_if_the_other_side_has_it(isolation, sides, value):
    before, after = ({"V": value.format(side=side, ours=sides[0])} for side in sides)
    assert isolation.redirect_environment(before) == after


def test_search_paths_move_before_anything_is_built(isolation, sides):
    ours, theirs = (str(side / "build") for side in sides)
    moved = isolation.redirect_environment({"PYTHONPATH": ours, "PATH": ours})
    assert moved == {"PYTHONPATH": theirs, "PATH": theirs + os.pathsep + ours}


def test_a_kernel_file_of_the_working_tree_is_a_breach(isolation, sides):
    ours, theirs = (Done("passed", built_files=[str(side / "k")]) for side in sides)
    assert isolation.breach([], theirs) is None
    assert f"built {sides[0] / 'k'}" in isolation.breach([], ours)


@pytest.mark.parametrize(
    ("files", "shared"),
    [
        (["theirs/app", "lib/libc.so.6"], None),
        (["bin/python3.12", "ours/.venv/lib/site-packages/_cl.so"], None),
        (["out/solver", "theirs/libwork.so"], None),
        (["tmp/solver"], None),
        (["out/solver", "lib/libc.so.6"], "out/solver"),
        (["ours/app"], "ours/app"),
        (["theirs/app", "ours/libwork.so"], "ours/libwork.so"),
    ],
)
def test_what_enqueued_the_work_must_be_the_other_sides_own(isolation, tmp_path, files, shared):
    ours = {str(tmp_path / name) for name in ("out/solver", "bin/python3.12", "lib/libc.so.6")}
    found = isolation.breach([ours], Done("passed", binaries=[{str(tmp_path / n) for n in files}]))
    assert f"one file, {tmp_path / shared}" in found if shared else found is None


@pytest.mark.parametrize(
    ("code", "breach"),
    [
        ("sys.path.append('{ours}'); import knob; assert knob.SIDE == 'theirs'", None),
        ("open('{ours}/same.txt').read()", None),
        ("open('{ours}/knob.py').read()", "read {ours}/knob.py"),
        ("sys.modules['m'] = m = type(sys)('m'); m.__file__ = '{ours}/m.py'", "imported m from"),
    ],
)
def test_any_python_of_the_other_side_is_kept_to_its_code(isolation, sides, code, breach):
    for side in sides:
        (side / "knob.py").write_text(f"SIDE = {side.name!r}")
        (side / "same.txt").write_text("data")
    command = [sys.executable, "-c", "import sys; " + code.format(ours=sides[0])]
    subprocess.run(command, env=isolation.guarded(os.environ, {}), check=True)
    found = isolation.breach([], Done("passed"))
    assert breach.format(ours=sides[0]) in found if breach else found is None
    assert isolation.breach([], Done("passed")) is None
