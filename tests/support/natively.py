"""What the native recorder's tests share."""

import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_clperf.capture.native import hooks, library

ROOT = Path(__file__).parents[2]
DEVICES = [*dict.fromkeys(hooks.all_devices())]

needs_library = pytest.mark.skipif(not library.PATH.exists(), reason="run scripts/check-c")
every_device = pytest.fixture(
    scope="module", params=DEVICES, ids=[each.name.split()[0][:16] for each in DEVICES]
)


def compile_worker(target, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = ROOT / "tests/capture/worker.c"
    subprocess.run(["cc", "-O1", "-pthread", *flags, source, "-ldl", "-o", target], check=True)
    return str(target)
