"""Simulate the launches of a call, and add them up by kernel."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.model.launches import Expanded, Launch, Local, LostLaunch, Source
from pytest_clperf.model.simulated import Burden, Line, Simulated
from pytest_clperf.simulate import cache, counting, engine, tools
from pytest_clperf.simulate.causes import burdens_of
from pytest_clperf.simulate.compiler import Program
from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.estimate import VERSION, Estimate, estimate
from pytest_clperf.simulate.lines import Lines
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.profile import Profile
from pytest_clperf.simulate.ptx.parser import Place
from pytest_clperf.simulate.series import KernelLaunches, find_distances
from pytest_clperf.simulate.targets import Target

_MOST_LINES, _LONGEST_LINE = 24, 160
_OF_REGISTERS = ("occupancy", "registers", "spilled_bytes")


class _Profiled(NamedTuple):
    """Launches that share a profile."""

    launches: int
    lines: Lines
    profile: Profile
    estimate: Estimate


def simulate(
    launches: Iterable[Launch | LostLaunch],
    target: Target,
    root: Path | None = None,
    budget: int = counting.BUDGET,
) -> dict[str, Simulated | str]:
    """For each kernel, its numbers or why it has none. Files are named from `root`."""
    lines_of = functools.cache(functools.partial(Lines, root=(root or Path.cwd()).resolve()))
    programs: dict[Source | Expanded, Program] = {}
    series: dict[object, KernelLaunches] = {}
    results: dict[str, Simulated | str] = {}
    order = []
    for launch in launches:
        try:
            if isinstance(launch, LostLaunch):
                raise NotSimulatedError(launch.reason)
            if launch.source not in programs:
                programs[launch.source] = engine.program_of(launch, target)
        except NotSimulatedError as error:
            results.setdefault(launch.kernel, _first_error(str(error)))
            continue
        program = programs[launch.source]
        local = (argument for argument in launch.arguments if isinstance(argument, Local))
        sizes = launch.global_size, launch.local_size, len(launch.memories), *local
        own = series.setdefault(
            (program, launch.kernel, sizes), KernelLaunches(program, launch.kernel)
        )
        order.append((launch, own, own.add(launch)))
    by_kernel = defaultdict(list)
    for own in series.values():
        try:
            if own.name not in results:
                own.count(budget)
                by_kernel[own.name].append(own)
        except engine.Fault as fault:
            file, line = lines_of(own.program.expanded).find(fault.place)
            results[own.name] = f"at {file}:{line}, {fault.what}"
        except (NotSimulatedError, OSError) as error:
            results[own.name] = str(error)
    find_distances([step for step in order if step[1].name not in results])
    for name, counted in by_kernel.items():
        if name not in results:
            filled = _add_up(counted, target, lines_of, fill=True)
            results[name] = replace(_add_up(counted, target, lines_of, fill=False), filled=filled)
    return results


def _first_error(log: str) -> str:
    return next((line for line in log.splitlines() if "error" in line), log)


def _short(number: float) -> float:
    return float(f"{number:.6g}")


def _add_up(
    counted: Sequence[KernelLaunches],
    target: Target,
    lines_of: Callable[[Expanded], Lines],
    fill: bool,
) -> Simulated:
    hardware, times = target.hardware, target.times
    is_idle = any(launch.finds_idle_gpu for own in counted for launch in own.launches.values())
    overhead = 0 if fill else times.idle_launch if is_idle else times.launch
    parts = [
        _Profiled(launches, lines_of(series.program.expanded), profile, found)
        for series in counted
        for launches, profile, distances in series.parts()
        for found in [estimate(profile, hardware, target.model, distances.tolist(), fill)]
    ]

    def total(of: Callable[[_Profiled], float]) -> float:
        return math.fsum(part.launches * of(part) for part in parts)

    def of_lines(column: str) -> float:
        return total(lambda part: part.profile.lines[column].sum())

    def of_sites(column: str, which: str, value: int) -> float:
        return total(lambda p: p.profile.sites[column] @ (p.profile.sites[which] == value))

    busy, launches = total(lambda part: part.estimate.cost), sum(part.launches for part in parts)
    cost = busy + launches * overhead
    resources = {
        name: (_short(time), _short(total(lambda part, n=name: part.estimate.parts[n])))  # type: ignore[misc]
        for name in parts[0].estimate.busy
        if (time := total(lambda part, n=name: part.estimate.busy[n]))  # type: ignore[misc]
    }
    largest = max(resources, key=lambda name: resources[name][1])
    placed = [
        (part.lines, place, burden.scaled(part.launches))
        for part in parts
        for place, burden in burdens_of(part.profile, part.estimate, hardware.warp)
    ]
    starts = Burden("launches", "", launches * overhead, launches)
    moved = state.SECTOR * of_sites("sectors", "space", state.GLOBAL)
    conflicts = [of_sites(column, "space", state.LOCAL) for column in ("passes", "phases")]
    kernels = [series.program.kernel(series.name) for series in counted]
    why = _why_no_registers(target, [kernel.registers for kernel in kernels])
    keys = [(key, launch.count) for series in counted for key, launch in series.launches.items()]
    code = cache.digest(sorted({kernel.digest for kernel in kernels}))
    work: dict[str, int] = defaultdict(int)
    for (arguments, _), count in keys:
        work[arguments] += count
    unreached = {
        cache.digest(lines_of(series.program.expanded).code_at(place).split())[:8]
        for series in counted
        for place in series.counted.unreached
    }
    return Simulated(
        target=target.name,
        model=VERSION,
        cost=_short(cost),
        bound="launch" if starts.cost > resources[largest][1] else largest.split()[0],
        instructions=round(of_lines("slots")),
        memory_bytes=round(moved),
        coalescing=_short(of_sites("asked", "space", state.GLOBAL) / moved) if moved else 1.0,
        bank_conflicts=round(conflicts[0] - conflicts[1]),
        active_lanes=_short(of_lines("active") / (of_lines("slots") * hardware.warp)),
        atomics=round(of_sites("lanes", "use", state.ATOMIC)),
        barriers=round(of_lines("barriers")),
        double_instructions=round(of_lines("doubles")),
        occupancy=None
        if why
        else _short(total(lambda p: p.estimate.occupancy * p.estimate.cost) / busy),
        registers=None if why else max(kernel.registers or 0 for kernel in kernels),
        spilled_bytes=None if why else max(kernel.private_bytes for kernel in kernels),
        absent=dict.fromkeys(_OF_REGISTERS, why) if why else {},
        code=code,
        work=cache.digest(code, sorted(work.items())),
        data=cache.digest(sorted({data for (_, data), _ in keys})),
        items=round(total(lambda part: part.profile.groups * part.profile.items)),
        unreached=tuple(sorted(unreached)),
        sampling_error=_short(max(series.counted.error for series in counted)),
        error_factor=target.error_factor,
        resources=resources,
        burdens=_merge([starts, *(burden for _, _, burden in placed)]),
        lines=_lines(placed),
    )


def _why_no_registers(target: Target, registers: Sequence[int | None]) -> str | None:
    if target.hardware.maker != "nvidia":
        return f"only NVIDIA's assembler is at hand, and {target.name} would use other registers"
    if None in registers:
        return (
            "ptxas refused the kernel" if tools.ptxas() else f"there is no ptxas ({tools.INSTALL})"
        )
    return None


def _merge(burdens: Iterable[Burden]) -> tuple[Burden, ...]:
    """One for each cause and detail, the costliest first."""
    groups = defaultdict(list)
    for burden in burdens:
        groups[burden.cause, burden.detail].append(
            (burden.cost, burden.total, burden.needed, burden.requests)
        )
    merged = (
        Burden(*key, *(_short(sum(column)) for column in zip(*rows, strict=True)))
        for key, rows in groups.items()
    )
    return tuple(sorted((burden for burden in merged if burden.total), key=lambda b: -b.cost))


def _lines(placed: Sequence[tuple[Lines, Place, Burden]]) -> tuple[Line, ...]:
    """The costliest, with their neighbours."""
    compiled: dict[tuple[Lines, int, int], list[tuple[Place, Burden]]] = defaultdict(list)
    for lines, place, burden in placed:
        compiled[lines, place.file, place.line].append((place, burden))
    found: dict[tuple[str, int], list[Burden]] = defaultdict(list)
    texts: dict[str, list[str]] = {}
    for key in sorted(compiled, key=lambda at: -sum(b.cost for _, b in compiled[at]))[:_MOST_LINES]:
        lines, places = key[0], sorted(place for place, _ in compiled[key])
        # A macro that makes a string of a kernel puts all its lines on one.
        is_one = lines.find(places[0]) == lines.find(places[-1])
        for place, burden in compiled[key] if key[2] else ():
            found[lines.find(places[0] if is_one else place)].append(burden)
        texts |= lines.texts
    costliest = sorted(found, key=lambda at: -sum(burden.cost for burden in found[at]))[
        :_MOST_LINES
    ]
    near = {(file, number + step) for file, number in costliest for step in (-1, 0, 1)}
    shown = (
        Line(file, number, text.rstrip()[:_LONGEST_LINE], _merge(found[file, number]))
        for file, number in sorted(near)
        for text in ["".join(texts[file][number - 1 : number])]
    )
    return tuple(line for line in shown if line.text or line.burdens)
