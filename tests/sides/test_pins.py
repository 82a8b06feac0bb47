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
        return changed_pins(Checkout("", tmp_path / "ours", tmp_path / "theirs"))

    return changed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("file", "text", "pin"),
    [
        ("requirements.txt", "NumPy==V \\\r\n  --hash=sha256:00\r\nabsent==V\r\n-e .", "==V"),
        ("requirements/dev.in", "numpy[all] == V ; python_version > '3'  # why", "==V"),
        ("constraints-gpu.txt", "numpy @ https://example.com/V.whl", "https://example.com/V.whl"),
        ("pyproject.toml", '[project]\ndependencies = ["numpy==V"]', "==V"),
        ("pyproject.toml", '[project.optional-dependencies]\ngpu = ["numpy==V"]', "==V"),
        ("pyproject.toml", '[dependency-groups]\nt = [{include-group = "a"}, "numpy==V"]', "==V"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nnumpy = {version = "V"}', "==V"),
        ("setup.cfg", "[options]\ninstall_requires =\n  pytest\n  numpy==V", "==V"),
        ("environment.yml", "dependencies:\n  - conda-forge::numpy=V=py_0  # why", "==V.*"),
        ("environment.yaml", "dependencies:\n- pip:\n  - 'numpy==V'", "==V"),
        ("uv.lock", LOCK, "==V"),
        ("poetry.lock", LOCK, "==V"),
        ("sub/pdm.lock", LOCK, "==V"),
        ("uv.lock", '[[package]]\nname = "numpy"\nversion = "1"\nsource = {git = "u#V"}', "@ u#V"),
        (
            "Pipfile.lock",
            json.dumps({"_meta": {}, "default": {"numpy": {"version": "==V"}}}),
            "==V",
        ),
    ],
)
def test_a_changed_pin_of_an_installed_library_is_found(changed, file, text, pin, encoding):
    old, new = (text.replace("V", each) for each in ("0.9", NUMPY))
    pins = (pin.replace("V", each) for each in ("0.9", NUMPY))
    assert changed(file, old, new, encoding) == [(file, "numpy", *pins)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("numpy==0.9", "NumPy == 0.9  # the same"),
        ("numpy>=1", "numpy>=1.2"),
        ("", "numpy==0.9"),
        ("numpy==0.8; python_version < '3'", "numpy==0.9; python_version < '3'"),
    ],
)
def test_a_change_that_would_install_nothing_else_is_not_reported(changed, old, new):
    assert changed("requirements.txt", old, new) == []


def test_a_pin_that_is_not_installed_yet_is_reported_and_a_broken_file_is_not(changed):
    assert changed("uv.lock", "[[package", LOCK) == []
    assert changed("constraints.txt", "numpy", "numpy<1") == [
        ("constraints.txt", "numpy", "any version", "<1")
    ]
