import pytest

from pytest_clperf.judge.renames import former_ids


@pytest.mark.parametrize(
    ("gone", "added", "moved", "is_paired"),
    [
        ({"a.py::t": "x"}, {"b.py::t": "y"}, {"b.py": "a.py"}, True),
        ({"a.py::t": "x"}, {"b.py::t": "x"}, {}, True),
        ({"a.py::t[1]": "x", "a.py::t[2]": "x"}, {"a.py::u[1]": "x"}, {}, True),
        ({"a.py::t": "x"}, {"b.py::u": "x"}, {"b.py": "a.py"}, True),
        ({"a.py::t": "x"}, {"b.py::t": "y"}, {}, False),
        ({"a.py::t": "x"}, {"b.py::u": "x"}, {}, False),
        ({"a.py::t[1]": "x"}, {"a.py::t[2]": "x"}, {}, False),
        ({"a.py::t": "x", "a.py::v": "x"}, {"a.py::u": "x"}, {}, False),
        ({"a.py::t": None}, {"a.py::u": None}, {}, False),
    ],
)
def test_a_test_is_paired_only_with_the_one_that_it_must_have_been(gone, added, moved, is_paired):
    assert former_ids(gone, added, moved) == (
        dict(zip(added, gone, strict=False)) if is_paired else {}
    )
