import json
import os
import subprocess
import sys

import pytest
from hypothesis import settings

from harness import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    real = {"machine_devices", "_clperf_slug", "browser", "context"}
    for item in items:
        if real & {*item.fixturenames} or item.path.parent.name == "capture":
            item.add_marker(pytest.mark.device)


@pytest.fixture(scope="session")
def machine_devices():
    command = [sys.executable, "-m", "pytest_clperf", "devices", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session", autouse=True)
def _spare_the_users_cache(kernel_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(kernel_cache))
        patch.setenv("CLPERF_CHECKOUT_DIR", str(kernel_cache / "checkouts"))
        yield


@pytest.fixture
def project(pytester, monkeypatch, machine_devices, kernel_cache):
    """A user's project, on PoCL where there is one and else on the first device."""
    assert machine_devices, "the tests need an OpenCL runtime: install the `pocl` extra"
    pocl = [each for each in machine_devices if each["slug"].startswith("pocl-cpu")]
    for name in [*os.environ]:
        if name.startswith(("PYOPENCL_", "CLPERF_", "PYTEST_XDIST", "GIT_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(kernel_cache / "python"))
    monkeypatch.setenv("CLPERF_CHECKOUT_DIR", str(kernel_cache / "checkouts"))
    monkeypatch.setenv("CUDA_CACHE_PATH", str(kernel_cache / "nvidia"))  # or it is in the project
    monkeypatch.setenv("CLPERF_LOCK_DIR", str(pytester.path.parent))
    monkeypatch.setenv("COLUMNS", "80")
    return Project(pytester, (pocl or machine_devices)[0])


@pytest.fixture
def pocl(project):
    """The project, for tests that hang or crash a kernel, or that set POCL_DEVICES."""
    if not project.slug.startswith("pocl"):
        pytest.skip("needs PoCL")
    return project
