"""A line is named in the file that the user edits, and not in a build's copy of it."""

import pytest

from pytest_clperf.git import git
from pytest_clperf.model.launches import Source
from pytest_clperf.simulate import project
from pytest_clperf.simulate.program import Program

KERNEL = "kernel void k(global int *out) {\n  out[0] = 1;\n}\n"
HELPER = "int one(void) {\n  return 1;\n}\n"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def track(root, files):
    write(root, files)
    git(root, "init")
    git(root, "add", *files)


def locate(root, text, file, line, options=""):
    program = Program(Source(text=text, options=options, folder=root))
    return program.locate(file, line, root)


@pytest.mark.parametrize("copy", [KERNEL, f'auto text = R"(\n{KERNEL})";\n'])
def test_a_tracked_kernel_comes_before_its_copy(tmp_path, copy):
    track(tmp_path, {"src/k.cl": KERNEL})
    write(tmp_path, {"build/k.cl": copy})
    assert locate(tmp_path, KERNEL, "source", 2) == ("src/k.cl", 2)


def test_tracked_parts_come_before_the_file_that_joins_them(tmp_path):
    track(tmp_path, {"src/k.cl": KERNEL, "src/one.cl": HELPER})
    write(tmp_path, {"build/all.cl": HELPER + KERNEL})
    assert locate(tmp_path, HELPER + KERNEL, "source", 2) == ("src/one.cl", 2)
    assert locate(tmp_path, HELPER + KERNEL, "source", 5) == ("src/k.cl", 2)


def test_a_large_build_folder_does_not_hide_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "_MOST_FILES", 3)
    track(tmp_path, {"src/k.cl": KERNEL})
    write(tmp_path, {f"build/{number}.h": "" for number in range(9)})
    assert locate(tmp_path, KERNEL, "source", 2) == ("src/k.cl", 2)


@pytest.mark.parametrize(
    ("tracked", "named"),
    [
        (["a/one.h"], "a/one.h"),
        (["a/one.h", "b/one.h"], "b/one.h"),
        (["README"], "b/one.h"),
    ],
)
def test_a_header_is_named_where_it_was_read_unless_that_is_a_copy(tmp_path, tracked, named):
    write(tmp_path, {"a/one.h": HELPER, "b/one.h": HELPER})
    track(tmp_path, dict.fromkeys(tracked, HELPER))
    text, read = f'#include "one.h"\n{KERNEL}', str(tmp_path / "b/one.h")
    assert locate(tmp_path, text, read, 2, "-I b") == (named, 2)


def test_a_kernel_that_is_not_yet_tracked_is_found(tmp_path):
    track(tmp_path, {"src/one.cl": HELPER})
    write(tmp_path, {"src/k.cl": KERNEL})
    assert locate(tmp_path, KERNEL, "source", 2) == ("src/k.cl", 2)
