"""The target's builds, and what it says of programs and kernels.

Each function's parameters after the target are the fields of a request from
native/src/target_programs.c.
"""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.capture.standin import binaries, linking
from pytest_clperf.capture.standin.binaries import EXECUTABLE, LIBRARY, NONE, OBJECT, Binary
from pytest_clperf.capture.standin.refusals import RefusalError, Status
from pytest_clperf.capture.wire import as_fields, as_words, text, words
from pytest_clperf.model.launches import Expanded, Source
from pytest_clperf.model.text import decode
from pytest_clperf.simulate import compiler
from pytest_clperf.simulate.compiler import CompileError, Program
from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.targets import Target
from pytest_clperf.simulate.targets.queries import TEXT, UINT, ULONG

_WORD = r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+"""
_STANDARD_OPTIONS = (
    rf"-[DIU]\s*{_WORD}|-w|-Werror|-g|-cl-std=CL(1\.[012]|[23]\.0)|-cl-(single-precision-constant"
    "|denorms-are-zero|fp32-correctly-rounded-divide-sqrt|opt-disable|strict-aliasing|mad-enable"
    "|no-signed-zeros|unsafe-math-optimizations|finite-math-only|fast-relaxed-math|kernel-arg-info)"
)
_ADDRESS_SPACES = {"global": 0x119B, "image": 0x119B, "local": 0x119C, "constant": 0x119D}
_ACCESSES = {"read_only": 0x11A0, "write_only": 0x11A1, "read_write": 0x11A2}
_QUALIFIERS = {"const": 1, "restrict": 2, "volatile": 4}
_CODE, _LOCAL_BYTES = 0x7FFF0001, 0x7FFF0002
"""The recorder's own queries."""


class BuildState(NamedTuple):
    """A program's state. The C library knows it by a number, which equal states share."""

    status: int = -1
    options: str = ""
    log: str = ""
    binary: Binary | None = None
    tells_parameters: bool = False


_builds = {0: BuildState()}


def _numbered(state: BuildState) -> bytes:
    _builds[number := int(binaries.digest(state), 16)] = state
    return as_words(number)


def state_of(number: bytes) -> BuildState:
    return _builds[words(number)[0]]


def program_of(target: Target, number: bytes) -> Program:
    state = state_of(number)
    if state.status or not state.binary or state.binary.type != EXECUTABLE:
        raise RefusalError(Status.INVALID_PROGRAM_EXECUTABLE)
    return compiler.build(state.binary.expanded, target)


def _identity(target: Target) -> str:
    return binaries.digest((target.driver, target.extensions, target.hardware.architecture))


def _make(
    target: Target, options: str, kind: int, failure: Status, expand: Callable[[], Expanded]
) -> bytes:
    """Gives the new state's number, and the first contents of the program's variables."""
    try:
        expanded = expand()
        variables = _checked(compiler.build(expanded, target)).variables
    except NotSimulatedError as error:
        number = _numbered(BuildState(-2, options, str(error)))
        limits = re.findall(rf"(?m)^.*\b{re.escape(target.name)} (?:allows|has no) .*", str(error))
        raise RefusalError(failure, "; ".join(limits), as_fields(number)) from None
    tells = "-cl-kernel-arg-info" in options or failure == Status.LINK_PROGRAM_FAILURE
    state = BuildState(0, options, "", Binary(_identity(target), kind, expanded), tells)
    return as_fields(_numbered(state), variables)


def _checked(built: Program) -> Program:
    """AMD's driver takes more bytes of arguments than it says."""
    most = built.target.device["max_parameter_size"]
    for name, signature in built.signatures.items() if built.target.is_nvidia else ():
        size = 0
        for given in signature.parameters:
            size += -size % given.alignment + given.size
        if size > most:
            raise CompileError(
                f"kernel {name} has {size:,} bytes of arguments, and {built.target.name} allows "
                f"{most:,}"
            )
    return built


def _unknown_option(target: Target, options: str) -> str | None:
    known = "|".join([_STANDARD_OPTIONS, *target.driver.options])
    accepted = re.match(rf"(?:\s*(?:{known})(?!\S))*", options)
    return next(iter(options[accepted.end() if accepted else 0 :].split()), None)


def _expand(
    target: Target, source: bytes, options: str, folder: bytes, *headers: bytes
) -> Expanded:
    if unknown := _unknown_option(target, options):
        raise CompileError(f"{target.name} has no build option {unknown}")
    given = Source(
        text=decode(source),
        options=options,
        folder=Path(os.fsdecode(folder)),
        headers=tuple(zip(map(text, headers[::2]), map(decode, headers[1::2]), strict=True)),
    )
    return compiler.expand(given, target)


def build(target: Target, number: bytes, source: bytes, options: bytes, folder: bytes) -> bytes:
    loaded, given = state_of(number).binary, os.fsdecode(options)
    failure = Status.BUILD_PROGRAM_FAILURE
    if loaded and not source:
        return _make(target, given, EXECUTABLE, failure, lambda: loaded.expanded)
    if not target.is_nvidia and _unknown_option(target, given):
        failure = Status.INVALID_BUILD_OPTIONS
    return _make(target, given, EXECUTABLE, failure, lambda: _expand(target, source, given, folder))


def compile(target: Target, _: bytes, source: bytes, options: bytes, *rest: bytes) -> bytes:
    given, failure = os.fsdecode(options), Status.COMPILE_PROGRAM_FAILURE
    return _make(target, given, OBJECT, failure, lambda: _expand(target, source, given, *rest))


def link(target: Target, options: bytes, *numbers: bytes) -> bytes:
    def join() -> Expanded:
        parts = [state_of(number).binary for number in numbers]
        if not all(parts):
            raise CompileError("one of the parts was not compiled for the target")
        return linking.joined([part.expanded for part in parts if part])

    kind = LIBRARY if b"-create-library" in options else EXECUTABLE
    return _make(target, os.fsdecode(options), kind, Status.LINK_PROGRAM_FAILURE, join)


def load(target: Target, data: bytes) -> bytes:
    loaded = binaries.decode(data)
    if not loaded or loaded.target != _identity(target):
        raise RefusalError(Status.INVALID_BINARY, f"this binary is damaged, or not {target.name}'s")
    return _numbered(BuildState(binary=loaded))


def binary(target: Target, number: bytes) -> bytes:
    made = state_of(number).binary
    return binaries.encode(made) if made else b""


def for_runner(target: Target, number: bytes) -> bytes:
    """The text and the options for the real device's compiler."""
    expanded = program_of(target, number).expanded
    options = [option for option in expanded.options if re.fullmatch(_STANDARD_OPTIONS, option)]
    source = expanded.text.encode(errors="surrogateescape")
    return as_fields(source, TEXT.pack(" ".join([*options, "-w"])))


def _answer(query: bytes, answers: dict[int, Callable[[], bytes]]) -> bytes:
    if not (answer := answers.get(words(query)[0])):
        raise RefusalError(Status.INVALID_VALUE)
    return answer()


def program(target: Target, number: bytes, query: bytes) -> bytes:
    """clGetProgramInfo and clGetProgramBuildInfo."""
    state = state_of(number)
    kind = state.binary.type if state.binary else NONE
    is_built = kind == EXECUTABLE and not state.status
    return _answer(query, {
        0x1167: lambda: ULONG.pack(len(program_of(target, number).signatures)),
        0x1168: lambda: TEXT.pack(";".join(program_of(target, number).signatures)),
        0x1169: bytes,  # IL
        0x116A: lambda: UINT.pack(0),  # SCOPE_GLOBAL_CTORS_PRESENT
        0x116B: lambda: UINT.pack(0),  # SCOPE_GLOBAL_DTORS_PRESENT
        0x1181: lambda: UINT.pack(state.status % 2**32),  # BUILD_STATUS
        0x1182: lambda: os.fsencode(state.options) + b"\0",  # BUILD_OPTIONS
        0x1183: lambda: state.log.encode(errors="replace") + b"\0",  # BUILD_LOG
        0x1184: lambda: UINT.pack(kind),  # BINARY_TYPE
        0x1185: lambda: ULONG.pack(len(program_of(target, number).variables) if is_built else 0),
    })  # fmt: skip


def kernels(target: Target, number: bytes) -> bytes:
    return as_fields(*map(str.encode, program_of(target, number).signatures))


def has_kernel(target: Target, number: bytes, name: bytes) -> bytes:
    if text(name) not in program_of(target, number).signatures:
        raise RefusalError(Status.INVALID_KERNEL_NAME)
    return b""


def kernel(target: Target, number: bytes, name: bytes, query: bytes) -> bytes:
    signature = program_of(target, number).signatures[text(name)]
    required = ",".join(map(str, signature.required_size or ()))
    return _answer(query, {
        0x1190: lambda: name + b"\0",  # FUNCTION_NAME
        0x1191: lambda: UINT.pack(len(signature.parameters)),  # NUM_ARGS
        0x1195: lambda: TEXT.pack(required and f"reqd_work_group_size({required})"),  # ATTRIBUTES
    })  # fmt: skip


def parameter(target: Target, number: bytes, name: bytes, index: bytes, query: bytes) -> bytes:
    parameters = program_of(target, number).signatures[text(name)].parameters
    if words(index)[0] >= len(parameters):
        raise RefusalError(Status.INVALID_VALUE if target.is_nvidia else Status.INVALID_ARG_INDEX)
    if target.is_nvidia and not state_of(number).tells_parameters:
        raise RefusalError(Status.KERNEL_ARG_INFO_NOT_AVAILABLE)
    found = parameters[words(index)[0]]
    return _answer(query, {
        0x1196: lambda: UINT.pack(_ADDRESS_SPACES.get(found.kind, 0x119E)),
        0x1197: lambda: UINT.pack(_ACCESSES.get(found.access, 0x11A3)),
        0x1198: lambda: TEXT.pack(found.type_name),
        0x1199: lambda: ULONG.pack(sum(_QUALIFIERS.get(q, 0) for q in found.qualifiers.split())),
        0x119A: lambda: TEXT.pack(found.name),
    })  # fmt: skip


def local_bytes(target: Target, declared: int, arguments: int) -> int:
    """NVIDIA's driver adds a byte of its own, and pads it to the alignment of what follows."""
    used = declared + arguments
    return used + (4 if used else 1) if target.is_nvidia else used


def work_group(target: Target, number: bytes, name: bytes, arguments: bytes, query: bytes) -> bytes:
    built = program_of(target, number)
    required, most = built.signatures[text(name)].required_size, target.driver.work_group_size
    if required and not target.is_nvidia:
        most = math.prod(required)
    compiled = functools.partial(built.kernel, text(name))
    return _answer(query, {
        0x11B0: lambda: ULONG.pack(most),  # WORK_GROUP_SIZE
        0x11B1: lambda: as_words(*required or (0, 0, 0)),  # COMPILE_WORK_GROUP_SIZE
        0x11B2: lambda: ULONG.pack(  # LOCAL_MEM_SIZE
            local_bytes(target, compiled().local_bytes, words(arguments)[0])
        ),
        0x11B3: lambda: ULONG.pack(target.hardware.warp),  # PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        0x11B4: lambda: ULONG.pack(compiled().private_bytes),  # PRIVATE_MEM_SIZE
        _LOCAL_BYTES: lambda: ULONG.pack(compiled().local_bytes + words(arguments)[0]),
        _CODE: lambda: ULONG.pack(int(binaries.digest(compiled().digest), 16)),
    })  # fmt: skip


def sub_group(
    target: Target, number: bytes, name: bytes, given: bytes, room: bytes, query: bytes
) -> bytes:
    if "cl_khr_subgroups" not in target.extensions:
        raise RefusalError(Status.INVALID_OPERATION)
    warp, most, items = target.hardware.warp, target.driver.work_group_size, math.prod(words(given))
    size = (items * warp, 1, 1) if items * warp <= most else (0, 0, 0)
    dimensions = words(room)[0] // 8 or 3
    return _answer(query, {
        0x2033: lambda: ULONG.pack(warp),  # MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        0x2034: lambda: ULONG.pack(-(-items // warp)),  # SUB_GROUP_COUNT_FOR_NDRANGE
        0x11B8: lambda: as_words(*size[:dimensions]),  # LOCAL_SIZE_FOR_SUB_GROUP_COUNT
        0x11B9: lambda: ULONG.pack(most // warp),  # MAX_NUM_SUB_GROUPS
        0x11BA: lambda: ULONG.pack(0),  # COMPILE_NUM_SUB_GROUPS
    })  # fmt: skip
