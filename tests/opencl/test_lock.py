import os
import subprocess
import sys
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


WAITER = """
import sys
from pytest_clperf.opencl import lock
lock._PATIENCE = 0
with lock.device_lock("gpu", lambda text: print(text, flush=True)), open(sys.argv[1], "a") as log:
    print(sys.argv[2], file=log)
"""


def test_waiters_get_the_device_in_order_while_it_is_let_go_and_say_for_whom(tmp_path, monkeypatch):
    monkeypatch.setenv("CLPERF_LOCK_DIR", str(tmp_path))
    monkeypatch.delenv(lock.HELD, raising=False)
    environment, log = dict(os.environ), tmp_path / "log"
    with ExitStack() as stack, lock.device_lock("gpu", lambda text: None):
        for name in "abkc":
            command = [sys.executable, "-c", WAITER, log, name]
            waiter = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            assert (
                f"waiting for process {os.getpid()}"
                in stack.enter_context(waiter).stdout.readline()
            )
            if name == "k":
                waiter.kill()
        with lock.released():
            pass
        assert log.read_text().split() == ["a", "b", "c"]
    assert not [*tmp_path.glob("*/*.ticket")]
