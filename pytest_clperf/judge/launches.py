"""What the digests of kept launches say: which kernels need no numbers, and where data may vary."""

from __future__ import annotations

from dataclasses import replace

from pytest_clperf.judge import target, watched
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COST, HEADLINE, SIMULATED_PREFIX, is_device_work
from pytest_clperf.model.records import Check, Judgement, LaunchDigests, Record
from pytest_clperf.model.units import format_change, some_of

_UNKNOWN = LaunchDigests()
_DRAWS = {"other code": 2, "same code": 3, "varying": 5}
"""How many processes of each side must agree on a slowdown that came with other data."""


def have_same_shapes(old: Record, new: Record) -> bool:
    before, after = ({n: d.shape for n, d in side.launch_digests.items()} for side in (old, new))
    return before == after


def _without_numbers(*sides: Record) -> set[str]:
    return {
        name
        for side in sides
        for name in side.kernels.keys() | side.launch_digests.keys()
        if name not in side.simulations
    }


def without_unchanged(old: Record, new: Record) -> tuple[Record, Record]:
    """Both records, less the kernels that lack numbers, if none of those has other code or other
    launches. Otherwise they stay unchecked."""
    lacking = _without_numbers(old, new) if new.target else ()
    for name in lacking:
        before, after = (side.launch_digests.get(name, _UNKNOWN) for side in (old, new))
        if not (after.source and after.shape) or replace(before, data=after.data) != after:
            return old, new

    def without(side: Record) -> Record:
        return side.replace(
            simulations={n: k for n, k in side.simulations.items() if n not in lacking},
            absent={name: why for name, why in side.absent.items() if name != "simulated"},
        )

    return (without(old), without(new)) if lacking else (old, new)


def unchecked(record: Record) -> list[Check]:
    """A kernel that could not be simulated has no other verdict."""
    why = record.absent.get("simulated") if record.target else None
    if why and any(name == HEADLINE or is_device_work(name) for name in record.max_regression):
        message = f"a kernel cannot be simulated, so it is unchecked. {why}"
        return [Check("max_regression", "unmeasured", message)]
    return []


def allow_for_data(found: Judgement, old: Record, new: Record, is_final: bool) -> Judgement:
    """`old` and `new` have all of their kernels. `is_final`: no more processes can be had."""
    names = old.launch_digests.keys() | new.launch_digests.keys()
    both = {n: [side.launch_digests.get(n, _UNKNOWN) for side in (old, new)] for n in names}
    other_data = {name for name, (a, b) in both.items() if a.data != b.data or not b.data}
    is_watched = any(
        name in (HEADLINE, "host_time", "span")
        or is_device_work(name)
        or name.startswith(SIMULATED_PREFIX)
        for name in new.max_regression
    )
    if not (new.target and is_watched):
        return found
    if found.verdict in ("ok", "faster") and (lacking := _without_numbers(old, new)):
        if unknown := sorted(lacking & other_data):
            why = reason("other-data", kernels=some_of(unknown, 4))
            return replace(why.judgement(COST, found.baseline), causes=found.causes)
        if lacking >= names and found.verdict == "ok" and not found.change:
            return replace(reason("same-launches").overrule(found), old=None, new=None)
    if not target.is_simulated(found) or found.change is None or watched.is_timed_loop(old, new):
        return found
    same_shape = have_same_shapes(old, new)
    # A program that loops for a fixed time shows that only when it runs again.
    may_loop = new.subject == "program" and old.launches != new.launches
    if not may_loop and (found.verdict != "slower" or (same_shape and not other_data)):
        return found
    same_code = all(target.same_code(old, new, name) for name in names)
    return _held_in_draws(found, old, new, same_code, is_final and not (same_code and same_shape))


def _held_in_draws(
    found: Judgement, old: Record, new: Record, same_code: bool, takes_few: bool
) -> Judgement:
    before, after = old.cost_draws or (1.0,), new.cost_draws or (1.0,)
    spread = max(max(draws) / min(draws) for draws in (before, after))
    needed = _DRAWS["varying" if spread > 1 else "same code" if same_code else "other code"]
    # The cheapest of ours against the costliest of theirs, and as far again as the draws spread.
    least = (1 + (found.low or 0)) * (min(after) / after[0]) / (max(before) / before[0]) / spread
    change = format_change(found.change or 0)
    if spread > 1 and found.verdict == "slower":
        has_one_draw = same_code and len(before) == 1
        if least <= 1 + (found.limit or 0) or has_one_draw:
            return reason("data-varies", change=change).overrule(found)
    if len(after) < needed and not takes_few:
        return reason("one-draw", change=change).overrule(found)
    return found
