"""A fresh process's end of the connection to its parent. workers/worker.py is the other end."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from multiprocessing import connection
from typing import Any

from pytest_clperf.measure.job import Block, Job
from pytest_clperf.model.records import Name
from pytest_clperf.opencl.memory import release_free_memory, resident_bytes
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.workers.messages import Done, Idle, Offer, Request, Test

_FOREVER = 1e6


class Parent:
    def __init__(self, handle: int) -> None:
        if sys.platform == "win32":
            os.set_handle_inheritable(handle, False)
            self.connection: Any = connection.PipeConnection(handle)
        else:
            os.set_inheritable(handle, False)
            self.connection = connection.Connection(handle)

    def obey(self, scratch: str) -> None:
        """The first message is the suite to serve."""
        self.receive().serve(self, scratch)

    def receive(self) -> Any:
        """None once the parent has no more to ask."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return None

    def serve(
        self,
        tests: Callable[[], dict[str, Test]],
        run: Callable[[Job], Done],
        release: Callable[[], None],
    ) -> None:
        self.connection.send(Idle())
        request: Request
        while request := self.receive():
            if isinstance(request, Job):
                done = run(request)
                for finder in sys.meta_path:  # the other side's guard would look only at exit
                    if type(finder).__module__ == "sitecustomize":
                        getattr(finder, "check_imports", int)()
                if not request.first_run:  # which finds the heap as the parent's tests find it
                    release_free_memory()
                self.connection.send(replace(done, memory=resident_bytes()))
            elif request == "list tests":
                self.connection.send(Idle(tests()))
            else:
                release()
                self.connection.send(Idle())

    def take_turns(self, watchdog: Watchdog, name: Name, block: Block) -> None:
        """Time blocks of calls when told to, and otherwise leave the device alone."""
        offer = Offer(name)
        while True:
            watchdog.feed(_FOREVER)
            self.connection.send(offer)
            request = self.receive()
            watchdog.feed()
            if request is None:
                raise KeyboardInterrupt
            if request != "take a turn":
                return
            offer = Offer(name, block())
