import os
import sys
from types import ModuleType

import pytest

from pytest_clperf.rerun.checkout import Checkout
from pytest_clperf.rerun.isolation import Isolation


@pytest.fixture
def sides(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours / "data", *(side / n for side in (ours, theirs) for n in ("a", "b c"))):
        folder.mkdir(parents=True)
    return ours, theirs


@pytest.fixture
def isolation(sides):
    return Isolation(Checkout("", *sides), sides[0])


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


def test_a_file_of_the_working_tree_is_reported_once(isolation, sides):
    isolation.note_build(sides[1] / "k")
    assert isolation.breach() is None
    isolation.note_build(sides[0] / "k")
    assert f"built {sides[0] / 'k'}" in isolation.breach()
    assert isolation.breach() is None


def test_a_program_or_a_file_that_it_is_given_must_be_the_other_sides_own(isolation, sides):
    ours, theirs, shell = sides[0] / "app", sides[1] / "app", sides[0].parent / "sh"
    installed = sides[0].parent / "solver"
    ran = [str(ours), str(shell), str(installed)]
    for own in ([theirs], [shell, theirs], [sides[0].parent / "built in tmp_path"]):
        isolation.note_program(ran, own)
        assert isolation.breach() is None
    for shared in ([ours], [shell], [shell, ours], [ours, theirs], [installed, sides[1] / "input"]):
        isolation.note_program(ran, shared)
        assert f"both sides would run one file, {shared[0]}" in isolation.breach()


def test_a_module_of_the_working_tree_is_reported_every_time(isolation, sides, monkeypatch):
    module = ModuleType("stray")
    module.__file__ = str(sides[0] / "stray.py")
    monkeypatch.setitem(sys.modules, "stray", module)
    assert all("imported stray" in isolation.breach() for _ in range(2))
