import json
from importlib.metadata import version

import pytest

from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.sides.pins import changed_pins

NUMPY = version("numpy")
LOCK = '[[package]]\nname = "numpy"\nversion = "V"\n[[package]]\nname = "absent"\nversion = "V"'


@pytest.fixture
def changed(tmp_path):
    def changed(file, old, new, encoding="utf-8"):
        for side, text in (("theirs", old), ("ours", new)):
            (tmp_path / side / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / file).write_text(text, encoding)
        return [*changed_pins(Checkout("", tmp_path / "ours", tmp_path / "theirs"))]

    return changed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "NumPy==V \\\r\n  --hash=sha256:00\r\nabsent==V\r\n-e ."),
        ("requirements/dev.in", "numpy[all] == V ; python_version > '3'  # why"),
        ("constraints-gpu.txt", "numpy @ https://example.com/V.whl"),
        ("pyproject.toml", '[project]\ndependencies = ["numpy==V"]'),
        ("pyproject.toml", '[project.optional-dependencies]\ngpu = ["numpy==V"]'),
        ("pyproject.toml", '[dependency-groups]\nt = [{include-group = "a"}, "numpy==V"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\nnumpy = {version = "V"}'),
        ("setup.cfg", "[options]\ninstall_requires =\n  pytest\n  numpy==V"),
        ("environment.yml", "dependencies:\n  - conda-forge::numpy=V=py_0  # why"),
        ("environment.yaml", "dependencies:\n- pip:\n  - 'numpy==V'"),
        ("uv.lock", LOCK),
        ("poetry.lock", LOCK),
        ("sub/pdm.lock", LOCK),
        (
            "Pipfile.lock",
            json.dumps({"_meta": {}, "default": {"numpy": {"version": "==V"}}}),
        ),
    ],
)
def test_a_changed_pin_of_an_installed_library_is_found(changed, file, text, encoding):
    old, new = (text.replace("V", each) for each in ("0.9", NUMPY))
    assert changed(file, old, new, encoding) == [(file, ["numpy"])]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("numpy==0.9", "NumPy == 0.9  # the same"),
        ("numpy>=1", "numpy>=1.2"),
        ("", "numpy==0.9"),
        ("absent==1", "absent==2"),
    ],
)
def test_a_change_that_would_install_nothing_else_is_not_reported(changed, old, new):
    assert changed("requirements.txt", old, new) == []


def test_another_commit_of_a_library_is_reported_and_a_broken_file_is_not(changed):
    assert changed("uv.lock", "[[package", LOCK) == []
    old, new = (f'source = {{git = "url#{digit * 40}"}}' for digit in "12")
    assert changed("uv.lock", old, new) == [("uv.lock", ["a library's commit"])]
