"""Answer the recorder's requests (native/src/server.c), each in a thread."""

from __future__ import annotations

import contextlib
import io
import socket
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_clperf.capture import wire
from pytest_clperf.capture.standin import device, images, launches, programs
from pytest_clperf.capture.standin.refusals import RefusalError, Status
from pytest_clperf.capture.standin.repeats import LaunchResult, Repeats
from pytest_clperf.capture.standin.workload import Workload
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.launches import Memory
from pytest_clperf.simulate.targets import Target

_ANSWERS: dict[str, Callable[..., bytes]] = {
    name: getattr(module, name)
    for module, names in {
        device: "platform device allocation shortage misaligned",
        images: "image image_formats fill_color",
        programs: "build compile link load binary for_runner program kernels has_kernel kernel "
        "parameter work_group sub_group",
        launches: "argument launch cannot_run",
    }.items()
    for name in names.split()
}
_repeats = Repeats()


def serve(descriptor: int) -> None:
    """The working folder holds the target, and gets the last fault of a kernel."""
    target = msgspec.json.decode(Path("target.json").read_bytes(), type=Target)
    listener, workload = socket.socket(fileno=descriptor), Workload()
    while True:
        talk = workload.working()(_talk)
        threading.Thread(target=talk, args=(target, listener.accept()[0]), daemon=True).start()


def _talk(target: Target, connection: socket.socket) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as stream:
        status, line, answer, memories = 0, "", b"", list[NDArray[Any]]()
        try:
            kind, *request = wire.fields(stream.read(wire.words(stream.read(8))[0]))
            if kind == b"run":
                answer, memories = _run(target, stream, *request)
            else:
                answer = _ANSWERS[kind.decode()](target, *request)
        except RefusalError as refusal:
            status, line, answer = refusal.code, refusal.line, refusal.answer
        except Exception as error:  # the program that asked must not wait for ever
            status, line = Status.OUT_OF_HOST_MEMORY, _explained(error)
        connection.sendall(
            wire.as_fields(wire.as_words(status), line.encode(errors="replace"), answer)
        )
        for memory in memories:
            connection.sendall(memory.data)


def _explained(error: Exception) -> str:
    if isinstance(error, ClperfError):
        return str(error)
    return f"the simulator failed. Please report this:\n{traceback.format_exc()}"


def _run(
    target: Target, stream: io.BufferedReader, number: bytes, name: bytes, *described: bytes
) -> tuple[bytes, list[NDArray[Any]]]:
    """The launch's memories follow the request, and those that it wrote follow the reply."""
    from pytest_clperf.simulate import engine  # it is slow to load

    source = programs.program_of(target, number).expanded
    launch = wire.launch_in(described, wire.text(name), source, lambda size, *_: Memory(size=size))

    def run() -> LaunchResult:
        outcome = engine.run(launch, target, memories)
        return LaunchResult(outcome.printed, {at: memories[at] for at in sorted(outcome.written)})

    try:
        memories = [np.empty(memory.size, np.uint8) for memory in launch.memories]
        for memory in memories:
            if stream.readinto(memory.data) < memory.size:
                raise ClperfError(f"the data of {launch.kernel} could not be read")
        if 0 in launch.global_size:
            return b"", []
        code = source.text, source.options, name
        shape = launch.global_size, launch.local_size, launch.offset, launch.memories
        result = _repeats.result(code, (shape, launch.arguments, launch.variables), memories, run)
    except Exception as error:
        Path("fault").write_text(why := _explained(error), "utf-8", "replace")
        raise RefusalError(Status.OUT_OF_RESOURCES, why) from None
    printed = result.printed.encode(errors="replace")
    return wire.as_fields(printed, wire.as_words(*result.written)), [*result.written.values()]
