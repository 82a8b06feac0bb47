"""Simulates each launch of a call, and adds them up by kernel."""

from __future__ import annotations

import functools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.model.simulated import Burden, Line, Simulated
from pytest_clperf.simulate import compilers
from pytest_clperf.simulate import oclgrind as engine
from pytest_clperf.simulate.compilers import Compiled
from pytest_clperf.simulate.oclgrind import Counts, NotSimulatedError
from pytest_clperf.simulate.estimate import SECTOR, VERSION, Estimate, estimate
from pytest_clperf.simulate.gpus import Gpu, find_gpu
from pytest_clperf.simulate.program import Program

_SAMPLE_STEPS = 400_000
_KERNEL_STEPS = 500_000_000
_START_STEPS = 500_000  # as long as it takes to start the simulator
_MOST_LINES, _LONGEST_LINE = 24, 160


class _Result(NamedTuple):
    times: int
    program: Program
    counts: Counts
    compiled: Compiled | str
    estimate: Estimate


def missing_tools(target: str) -> str | None:
    """Why nothing can be simulated, with what to install. Builds the simulator if need be."""
    find_gpu(target)
    try:
        engine.executable()
    except NotSimulatedError as error:
        return str(error)
    return None


def missing_compiler(target: str) -> str | None:
    """Why registers, spills and occupancy will be absent, with what to install."""
    try:
        compilers.tools(find_gpu(target))
    except NotSimulatedError as error:
        return str(error)
    return None


def simulate(
    launches: Iterable[Launch | LostLaunch], target: str, root: Path | None = None
) -> dict[str, Simulated | str]:
    """For each kernel, its numbers or why it has none. Files are named from `root`."""
    gpu, root = find_gpu(target), (root or Path.cwd()).resolve()
    by_kernel = defaultdict(list)
    for launch in launches:
        by_kernel[launch.kernel].append(launch)
    prepare = functools.cache(Program)
    results: dict[str, Simulated | str] = {}
    for kernel, each in by_kernel.items():
        try:
            done, steps = [], 0
            for launch in sorted(each, key=lambda one: isinstance(one, Launch)):
                if isinstance(launch, LostLaunch):
                    raise NotSimulatedError(launch.reason)
                done.append(_run(launch, prepare(launch.source), gpu, len(each), root))
                if (steps := steps + done[-1].counts.steps + _START_STEPS) > _KERNEL_STEPS:
                    raise NotSimulatedError(
                        f"its {len(each)} different launches need over {_KERNEL_STEPS:,} "
                        "instructions (give the test a smaller problem)"
                    )
            results[kernel] = _add_up(done, gpu, root)
        except (NotSimulatedError, OSError, ValueError) as error:
            results[kernel] = str(error)
    return results


def _run(launch: Launch, program: Program, gpu: Gpu, among: int, root: Path) -> _Result:
    try:
        counts = engine.count(launch, program, gpu, _SAMPLE_STEPS // (1 if among <= 8 else 8))
    except engine.OutOfBoundsError as error:
        file, line = program.locate(*program.find(*error.args), root)
        raise NotSimulatedError(
            f"its path depends on a read out of bounds at {file}:{line}"
        ) from None
    compiled: Compiled | str
    try:
        compiled = compilers.compile_kernel(program, launch.kernel, gpu)
    except NotSimulatedError as error:
        compiled = str(error)
    known = None if isinstance(compiled, str) else compiled
    return _Result(launch.count, program, counts, compiled, estimate(counts, known, gpu))


def _short(number: float) -> float:
    return float(f"{number:.6g}")


def _add_up(results: Sequence[_Result], gpu: Gpu, root: Path) -> Simulated:
    def total(name: str, *kinds: str) -> float:
        return math.fsum(
            each.times * getattr(site, name)
            for each in results
            for site in each.counts.sites
            if site.kind.partition(" ")[0] in kinds
        )

    costs = [each.times * each.estimate.cost for each in results]
    cost = sum(costs)
    resources: dict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))
    occupancy = variance = 0.0
    for each, own in zip(results, costs, strict=True):
        occupancy += each.estimate.occupancy * own / cost
        variance += (each.counts.error * own / cost) ** 2
        for name, (busy, part) in each.estimate.resources.items():
            before = resources[name]
            resources[name] = before[0] + each.times * busy, before[1] + each.times * part
    compiled = [each.compiled for each in results if not isinstance(each.compiled, str)]
    why = next((each.compiled for each in results if isinstance(each.compiled, str)), None)
    burdens = _merge((each.times, b) for each in results for _, b in each.estimate.burdens)
    moved = SECTOR * total("sectors", "global", "image")
    plain = sum(each.times * estimate(each.counts, None, gpu).cost for each in results)
    sampled = results[costs.index(max(costs))].counts.samples
    return Simulated(
        target=gpu.name,
        model=VERSION,
        cost=_short(cost),
        bound=_bound(burdens, resources),
        instructions=round(total("slots", "")),
        memory_bytes=round(moved),
        coalescing=_short(total("asked", "global", "image") / moved) if moved else 1.0,
        bank_conflicts=round(total("passes", "local") - total("phases", "local")),
        active_lanes=_short(total("active", "") / total("slots", "") / gpu.warp),
        atomics=round(total("atomics", "global", "local")),
        barriers=round(total("barriers", "")),
        double_instructions=round(total("doubles", "")),
        occupancy=None if why else _short(occupancy),
        registers=None if why else max(each.registers for each in compiled),
        spilled_bytes=None if why else max(each.private_bytes for each in compiled),
        absent=dict.fromkeys(("occupancy", "registers", "spilled_bytes"), why) if why else {},
        compiler=None if why else compiled[0].compiler,
        cost_without_compiler=_short(plain),
        sampling_error=_short(math.sqrt(variance)),
        samples=tuple(round(each[1]) for each in sampled[2:34]) if variance else (),
        resources={name: (_short(a), _short(b)) for name, (a, b) in resources.items()},
        burdens=burdens,
        lines=_lines(results, root, cost),
    )


def _bound(burdens: Sequence[Burden], resources: dict[str, tuple[float, float]]) -> str:
    part = max(resources, key=lambda name: resources[name][1])
    is_launch = any(b.cause == "launches" and b.cost > resources[part][1] for b in burdens)
    return "launch" if is_launch else part


def _merge(burdens: Iterable[tuple[int, Burden]]) -> tuple[Burden, ...]:
    """One for each cause and detail, the costliest first."""
    groups = defaultdict(list)
    for times, b in burdens:
        groups[b.cause, b.detail].append(
            [times * x for x in (b.cost, b.total, b.needed, b.requests)]
        )
    merged = (
        Burden(*key, _short(cost), *(round(count, 2) for count in counts))
        for key, rows in groups.items()
        for cost, *counts in [list(map(sum, zip(*rows, strict=True)))]
    )
    return tuple(sorted((b for b in merged if b.total), key=lambda b: -b.cost))


def _lines(results: Sequence[_Result], root: Path, cost: float) -> tuple[Line, ...]:
    found = defaultdict(list)
    for each in results:
        for place, burden in each.estimate.burdens:
            file, number = each.program.find(os.fsdecode(bytes(place.file)), place.line)
            if burden.cause != "launches":
                found[each.program, file, number].append((each.times, burden))
    costliest = sorted(found, key=lambda at: -sum(times * b.cost for times, b in found[at]))
    texts: dict[tuple[str, int], str] = {}
    burdens: dict[tuple[str, int], list[tuple[int, Burden]]] = defaultdict(list)
    for program, file, number in costliest[:_MOST_LINES]:
        burdens[program.locate(file, number, root)] += found[program, file, number]
        for near in range(number - 1, number + 2):
            if (text := program.line(file, near)) or near == number:
                texts.setdefault(program.locate(file, near, root), (text or "")[:_LONGEST_LINE])
    return tuple(Line(*at, texts[at], _merge(burdens[at])) for at in sorted(texts))
