"""Keep the launches of one call, and put what the simulator makes of them in its record."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from pytest_clperf.model.calls import Activity
from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.model.metrics import SIMULATED_PREFIX, TOTAL
from pytest_clperf.model.records import LaunchDigests, Record
from pytest_clperf.model.simulated import Simulated
from pytest_clperf.model.units import some_of
from pytest_clperf.opencl.children import scratch_folder

LONGEST = 1800.0
"""The seconds that one measurement's simulation may take. The simulator's own limits come first."""
NOT_NEEDED = "only launches that differ from the other side's are simulated"
_NOT_SIMULATED = "not simulated: "

Results = Mapping[str, Simulated | str]
"""By kernel, its numbers or why it has none."""


class Kept:
    """One call's launches, and the folder that holds their data for as long as this lives.

    A fresh process makes the folder in its parent's `shared` one, and sends this to the parent.
    """

    def __init__(self, shared: Path | None = None) -> None:
        stack = contextlib.ExitStack()
        self.folder = Path(tempfile.mkdtemp(dir=shared or stack.enter_context(scratch_folder())))
        stack.callback(_removal(self.folder))
        self.discard = weakref.finalize(self, stack.close)
        self.launches: Sequence[Launch | LostLaunch] = ()
        self.target, self.root = "nvidia", Path()
        """What it is simulated for, and where the names of its files start."""
        self.results: Results | None = None

    def __getstate__(self) -> dict[str, object]:
        self.discard.detach()
        return vars(self) | {"discard": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.discard = weakref.finalize(self, _removal(self.folder))

    def simulate(self) -> Results:
        from pytest_clperf.simulate.kernels import simulate
        from pytest_clperf.simulate.targets import find_target

        if self.results is None:
            self.results = simulate(self.launches, find_target(self.target), self.root)
        return self.results

    def digests(self) -> dict[str, LaunchDigests]:
        by_kernel = defaultdict(list)
        for launch in self.launches:
            by_kernel[launch.kernel].append(launch if isinstance(launch, Launch) else launch.known)
        return {name: _digests_of(launches) for name, launches in by_kernel.items()}


def _removal(folder: Path) -> Callable[[], None]:
    return partial(shutil.rmtree, folder, ignore_errors=True)


def _digests_of(launches: Sequence[Launch | None]) -> LaunchDigests:
    known = [launch for launch in launches if launch]
    if len(known) < len(launches):
        return LaunchDigests()
    sources = {(launch.source.text, launch.source.options) for launch in known}
    shapes = [
        (k.count, k.global_size, k.local_size, k.offset, k.arguments, [m.size for m in k.memories])
        for k in known
    ]
    numbers: dict[int, int] = {}  # which launches share memory decides what stays in a cache
    sharing = [numbers.setdefault(m.identity, len(numbers)) for k in known for m in k.memories]
    data = [memory.digest for launch in known for memory in launch.memories]
    return LaunchDigests(
        _digest(sorted(map(_digest, sources))),
        _digest((shapes, sharing)),
        _digest(data) if all(data) else None,
    )


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def target_like(device: str) -> str:
    """What explains a real device's kernels."""
    from pytest_clperf.simulate.targets import target_of_device

    return getattr(target_of_device(device), "name", "nvidia")


def with_target(record: Record, name: str, call: Activity) -> Record:
    from pytest_clperf.simulate.commands import price_commands
    from pytest_clperf.simulate.targets import find_target
    from pytest_clperf.simulate.tools import versions

    target = find_target(name)
    costs = None
    if "kernels" not in record.settings:
        costs = price_commands(record.counts, record.transfers, call, target.times)
    tools = versions(target) | {"target": _digest(msgspec.json.encode(target))}
    return record.replace(target=target.name, command_costs=costs, simulator=tools)


def with_launches(record: Record, kept: Kept | str) -> Record:
    """The record with all that is known before simulating. `kept` may say why nothing was."""
    if isinstance(kept, str):
        absent = record.absent | {"simulated": kept}
        return record.replace(absent=absent, warnings=(*record.warnings, _NOT_SIMULATED + kept))
    digests = {name: found for name, found in kept.digests().items() if _is_timed(record, name)}
    lost = {k.kernel: k.reason for k in kept.launches if isinstance(k, LostLaunch)}
    pending = dict.fromkeys(digests, NOT_NEEDED) | lost
    order = _digest([launch.kernel for launch in kept.launches])
    record = record.replace(launch_digests=digests, launch_order=order)
    return with_results(record, kept.results or pending)


def _is_timed(record: Record, kernel: str) -> bool:
    return "kernels" not in record.settings or kernel in record.kernels


def with_results(record: Record, results: Results) -> Record:
    """Give each kernel its numbers, and `absent` the reasons for any that has none."""
    found = dict.fromkeys(record.kernels, "the call that was kept did not launch it")
    absent = {n: why for n, why in record.absent.items() if not n.startswith("simulated")}
    warnings = [text for text in record.warnings if not text.startswith(_NOT_SIMULATED)]
    simulations, reasons = dict[str, Simulated](), defaultdict[str, list[str]](list)
    for name, result in {**found, **results}.items():
        if _is_timed(record, name) and isinstance(result, str):
            reasons[result].append(name)
        elif _is_timed(record, name) and isinstance(result, Simulated):
            simulations[name] = result
            absent |= {SIMULATED_PREFIX + number: why for number, why in result.absent.items()}
    if reasons.pop(NOT_NEEDED, None):
        absent["simulated"] = NOT_NEEDED
    if reasons:
        absent["simulated"] = "; ".join(f"{some_of(n, 4)}: {why}" for why, n in reasons.items())
        warnings.append(_NOT_SIMULATED + absent["simulated"])
    cost, total = sum(kernel.cost for kernel in simulations.values()), None
    if (costs := record.command_costs) and "simulated" not in absent:
        total = cost + costs.transfers + costs.overhead
    elif record.target and not costs:
        absent[TOTAL] = "not all of the call's commands were counted"
    return record.replace(
        kernels={
            name: replace(kernel, simulated=simulations[name].numbers())
            if name in simulations
            else kernel
            for name, kernel in record.kernels.items()
        },
        simulations=simulations,
        simulated_total=total,
        cost_draws=(cost,) if simulations else (),
        absent=absent,
        warnings=tuple(warnings),
    )
