"""Start a target's server. This loads neither pyopencl nor numpy."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import msgspec

from pytest_clperf.opencl.children import child, scratch_folder

SHARED = "CLPERF_TARGET_SERVER"
"""Tells a fresh process its parent's server, which has loaded and run the same kernels."""
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from pytest_clperf.capture.standin.server import serve; serve(int(sys.argv[2]))"
)


def server_for(target: object) -> Path:
    """Its folder."""
    described, shared = msgspec.json.encode(target), os.environ.get(SHARED)
    if shared and Path(shared, "target.json").read_bytes() == described:
        return Path(shared)
    return _server(described)


@functools.cache
def _server(target: bytes) -> Path:
    """It lives as long as this process, since a library may keep its programs."""
    stack, pid = contextlib.ExitStack(), os.getpid()
    atexit.register(lambda: stack.close() if os.getpid() == pid else None)
    folder = stack.enter_context(scratch_folder())
    (folder / "target.json").write_bytes(target)
    home = os.open(folder, os.O_RDONLY)  # the socket's own path may be too long for an address
    stack.callback(os.close, home)
    with socket.socket(socket.AF_UNIX) as listener:  # type: ignore[attr-defined, unused-ignore]
        listener.bind(f"/proc/self/fd/{home}/socket")
        listener.listen(socket.SOMAXCONN)
        paths = json.dumps([os.path.abspath(path) for path in sys.path])  # noqa: PTH100
        command = [sys.executable, "-c", _START, paths, str(listener.fileno())]
        silent = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        stack.enter_context(child(command, cwd=folder, pass_fds=[listener.fileno()], **silent))
    return folder
