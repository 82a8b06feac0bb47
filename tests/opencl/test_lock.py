import os
from contextlib import ExitStack

import pytest

from pytest_clperf.opencl import lock


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs root, to give a file away")
def test_the_lock_holds_after_another_user_made_its_file(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setenv("CLPERF_LOCK_DIR", str(tmp_path))
    monkeypatch.delenv(lock.HELD, raising=False)
    with lock.device_lock("gpu", pytest.fail):
        path = lock.lock_path("gpu")
        assert path.stat().st_mode & 0o777 == 0o666
    os.chown(path, 54321, 54321)
    with ExitStack() as stack:
        with lock.device_lock("gpu", pytest.fail):
            assert not lock.try_lock(path, stack)
        assert lock.try_lock(path, stack)
