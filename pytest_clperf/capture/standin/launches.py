"""The arguments and launches that the target refuses, and the results of those that it runs.

Each function's parameters after the target are the fields of a request from
native/src/target_launches.c.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_clperf.capture.standin.programs import local_bytes, program_of
from pytest_clperf.capture.standin.refusals import RefusalError, Status
from pytest_clperf.capture.wire import as_words, text, words
from pytest_clperf.simulate.compiler import Program, build
from pytest_clperf.simulate.targets import Target

_NULL, _ZERO, _OTHER, _BUFFER, _IMAGE, _SAMPLER = range(6)
_ON_RUNNER, _SIMULATED = 1, 2
_UNSET = 2**64 - 1
_ASSEMBLY = re.compile(r"\b(?:asm|__asm|__asm__)\b[\w\s]*\(")
_QUARTERS, _REGISTER_STEP = 4, 8
"""An SM's registers are split among its schedulers, and a thread gets them in steps."""


def argument(target: Target, number: bytes, name: bytes, numbers: bytes) -> bytes:
    index, size, what = words(numbers)
    parameters = program_of(target, number).signatures[text(name)].parameters
    if index >= len(parameters):
        raise RefusalError(Status.INVALID_ARG_INDEX)
    kind = parameters[index].kind
    wanted = parameters[index].size if kind == "value" else 8
    if kind == "local" or (kind == "value" and what == _NULL and size == wanted):
        if (what == _NULL) != (kind == "local"):
            raise RefusalError(Status.INVALID_ARG_VALUE)
    elif (kind == "value" or what != _NULL) and size != wanted:
        line = f"argument {index} of {text(name)} takes {wanted} bytes, not {size}"
        raise RefusalError(Status.INVALID_ARG_SIZE, line)
    if kind == "sampler" and what != _SAMPLER:
        raise RefusalError(Status.INVALID_SAMPLER)
    fitting = {"image": [_IMAGE]} | dict.fromkeys(("global", "constant"), (_NULL, _ZERO, _BUFFER))
    if what not in fitting.get(kind, [what]):
        raise RefusalError(Status.INVALID_MEM_OBJECT)
    return b""


def launch(
    target: Target,
    number: bytes,
    name: bytes,
    whole: bytes,
    group: bytes,
    sizes: bytes,
    able: bytes,
) -> bytes:
    """Gives the local size in three words, and then the ways to run it, the better one first."""
    program, kernel, global_size = program_of(target, number), text(name), words(whole)
    signature, given = program.signatures[kernel], words(sizes)
    if _UNSET in given or len(given) < len(signature.parameters):
        raise RefusalError(Status.INVALID_KERNEL_ARGS)
    if not global_size or (0 in global_size and not target.is_nvidia):
        raise RefusalError(Status.INVALID_GLOBAL_WORK_SIZE)
    required = () if target.is_nvidia else (signature.required_size or ())[: len(global_size)]
    local_size = words(group) or required or target.choose_local_size(global_size)
    for code, why in (
        *_faults_of_size(
            program, kernel, global_size, local_size, is_given=bool(group or required)
        ),
        *_shortages(program, kernel, words(group), given),
    ):
        raise RefusalError(code, f"{target.name} refuses this launch of {kernel}: {why}")
    return as_words(*(*local_size, 1, 1)[:3], *_ways(program, kernel, *map(bool, words(able))))


def _faults_of_size(
    program: Program, kernel: str, whole: Sequence[int], group: Sequence[int], is_given: bool
) -> Iterator[tuple[Status, str]]:
    target, required = program.target, program.signatures[kernel].required_size
    items, code = math.prod(group), Status.INVALID_WORK_GROUP_SIZE
    most = target.device["max_work_group_size"]
    if required and not target.is_nvidia:
        most = target.device["max_work_item_sizes"][0]
    if not 0 < items <= most:
        yield code, f"a work-group has 1 to {most:,} work-items, and this one has {items:,}"
        return
    if required and (not is_given or (*group, 1, 1)[:3] != required):
        yield code, f"the kernel requires a local size of {required}"
    options = program.expanded.options
    may_be_partial = not target.is_nvidia and "-cl-uniform-work-group-size" not in options
    if not (may_be_partial and {"-cl-std=CL2.0", "-cl-std=CL3.0"} & {*options}) and any(
        size % part for size, part in zip(whole, group, strict=True)
    ):
        yield code, f"the local size {group} does not divide the global size {whole}"
    limits = tuple(target.device["max_work_item_sizes"])
    if any(part > limit for part, limit in zip(group, limits, strict=False)):
        code = Status.INVALID_KERNEL_ARGS if target.is_nvidia else code
        yield code, f"the local size {group} is past the limits of {limits}"


def _shortages(
    program: Program, name: str, group: Sequence[int], sizes: Sequence[int]
) -> Iterator[tuple[Status, str]]:
    """A group that the driver chooses, which is then not given here, fits the registers."""
    target, kernel, code = program.target, program.kernel(name), Status.OUT_OF_RESOURCES
    kinds = [parameter.kind for parameter in program.signatures[name].parameters]
    arguments = sum(size for kind, size in zip(kinds, sizes, strict=True) if kind == "local")
    used, most = local_bytes(target, kernel.local_bytes, arguments), target.device["local_mem_size"]
    if arguments and used > most:
        yield code, f"a work-group may have {most:,} bytes of local memory, and this has {used:,}"
    if target.is_nvidia and kernel.registers:
        hardware, items = target.hardware, math.prod(group)
        warps = -(-items // (hardware.warp * _QUARTERS))
        most = hardware.registers // (_QUARTERS * warps * hardware.warp)
        most -= most % _REGISTER_STEP
        if kernel.registers > most and _spills(program, name, most):
            needs = f"it needs about {kernel.registers}"
            yield (
                code,
                f"in a group of {items:,}, a work-item may have {most} registers, and {needs}",
            )


def _spills(program: Program, name: str, registers: int) -> bool:
    """The driver often takes fewer registers than our compiler, so only a need for them counts."""
    others = (option for option in program.expanded.options if "maxrregcount" not in option)
    held = replace(program.expanded, options=(*others, f"-cl-nv-maxrregcount={registers}"))
    return build(held, program.target).kernel(name).spills > 0


def _ways(program: Program, name: str, runner_has_formats: bool, can_simulate: bool) -> list[int]:
    """The runner's compiler may abort on another processor's assembly, in any of the kernels."""
    kernel, has_assembly = program.kernel(name), _ASSEMBLY.search(program.expanded.text)
    on_runner = [_ON_RUNNER] * (runner_has_formats and not (has_assembly and can_simulate))
    simulated = [_SIMULATED] * (can_simulate and not kernel.refusal)
    if not (ways := (kernel.cooperates and simulated) or [*on_runner, *simulated]):
        raise _cannot_run(program, name)
    return ways


def cannot_run(target: Target, number: bytes, name: bytes) -> bytes:
    raise _cannot_run(program_of(target, number), text(name))


def _cannot_run(program: Program, name: str) -> RefusalError:
    why = program.kernel(name).refusal or "it needs a CPU device, and no pointers inside its data"
    line = f"neither this machine's device nor the simulator can run {name}: {why}"
    return RefusalError(Status.OUT_OF_RESOURCES, line)
