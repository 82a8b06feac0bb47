"""One working tree on two Pythons, two sets of packages, or two drivers."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from pytest_clperf.model.errors import SettingError
from pytest_clperf.sides.pythons import installed

from harness import SLOW, WIDE

pytestmark = pytest.mark.skipif(os.name != "posix", reason="lays an environment out as POSIX does")


def install_library(folder, version, work):
    (folder / f"Some_Library-{version}.dist-info").mkdir(parents=True)
    (folder / f"Some_Library-{version}.dist-info/METADATA").write_text(
        f"Name: Some_Library\nVersion: {version}\n"
    )
    (folder / "library.py").write_text(f"WORK = {work}")


def environment(folder, version, work, has_plugin):
    """A Python with this one's packages, and a library of its own."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if has_plugin or "clperf" not in each.name:
            (packages / each.name).symlink_to(each)
    install_library(packages, version, work)
    return folder / "bin/python"


def test_each_python_has_its_own_packages_and_the_versions_are_named(project):
    project.tests("import library\ndef test_k(cl_timer, spin): cl_timer(spin, library.WORK)")
    environment(project.path / "old", "1.0", 1, has_plugin=False)
    new = environment(project.path / "new", "2.0", SLOW, has_plugin=True)
    flags = "--cl-against=.", "--cl-against-python=old/bin/python", WIDE
    project.command(new, "-m", "pytest", *flags).expect(
        1, "some-library changed from 1.0 to 2.0", "one: some-library 1.0 → 2.0", failed=1
    )


def test_the_other_sides_pythonpath_takes_the_place_of_ours(project, monkeypatch):
    project.tests("import library\ndef test_k(cl_timer, spin): cl_timer(spin, library.WORK)")
    install_library(project.path / "old", "1.0", 1)
    install_library(project.path / "new", "2.0", SLOW)
    monkeypatch.setenv("PYTHONPATH", "new")
    project.run("--cl-against=.", "--cl-against-env=PYTHONPATH=old", WIDE).expect(
        1, "some-library changed from 1.0 to 2.0", failed=1
    )


def test_a_side_without_the_device_fails_the_run(pocl):
    pocl.ini(device=False)
    flags = "--cl-against=.", "--cl-against-env=POCL_DEVICES=basic", "-k", pocl.slug
    pocl.tests().run(*flags).expect(1, f"the other side has no device {pocl.slug}")


def test_a_python_that_cannot_serve_is_refused(tmp_path):
    venv.create(tmp_path, symlinks=True)
    with pytest.raises(SettingError, match=r"python -m pip install .*pyopencl"):
        installed(str(tmp_path / "bin/python"), {}, tmp_path)
    with pytest.raises(SettingError, match="no Python"):
        installed("false", os.environ, tmp_path)
    assert installed(sys.executable, os.environ, tmp_path).versions["pytest"] == pytest.__version__
