"""The verdict: one pure function of what both sides measured, for pytest, `diff` and `bisect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pytest_clperf.judge import (
    comparable,
    launches,
    limits,
    paired,
    regression,
    saved,
    target,
    watched,
)
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.judge.estimated import Estimated
from pytest_clperf.judge.measured import Measured, Statistics
from pytest_clperf.judge.reasons import Reason, reason
from pytest_clperf.model.metrics import HEADLINE
from pytest_clperf.model.records import Check, Judgement, Record
from pytest_clperf.model.units import format_change, format_percent


@dataclass
class Evidence:
    """All that is known of one measurement."""

    ours: list[Record]
    """One record for each process, the test's own first."""
    baseline: str | None = None
    """What it is compared with, in words. None if it is not compared."""
    entry: Entry | None = None
    """Its counterpart in a saved run."""
    in_turns: bool = False
    """It is compared with another checkout, of which the next two tell."""
    theirs: list[Record] = field(default_factory=list)
    pairs: list[Mapping[str, paired.Pair]] = field(default_factory=list)
    suite: int = 1
    """How many measurements the run compares."""
    may_end_early: bool = True
    """Work that looks the same on both sides needs only readings that agree."""
    is_upgrade: bool = False
    """The other side has another environment, or another Python."""
    is_final: bool = False
    """No more can be had."""
    trouble: Reason | None = None
    """Why not, if something went wrong."""
    _judged: tuple[object, Record] | None = field(default=None, init=False, compare=False)

    @classmethod
    def against_saved(cls, record: Record, baseline: Baseline | None) -> Evidence:
        if baseline is None:
            return cls([record])
        return cls([record], baseline.name, baseline.counterpart(record), suite=baseline.size)

    def close(self, trouble: Reason | None = None) -> None:
        self.is_final, self.trouble = True, trouble

    @property
    def counterpart(self) -> Record | None:
        return self.entry.record if self.entry else pooled(self.theirs) if self.theirs else None

    @property
    def is_out_of_budget(self) -> bool:
        return self.trouble is not None and self.trouble.code == "out-of-budget"


def judge(evidence: Evidence) -> Record:
    """One record for all of our processes, with its limits confirmed, and its verdict."""
    state = [
        [*value] if isinstance(value, list) else value
        for name, value in vars(evidence).items()
        if name != "_judged"
    ]
    if evidence._judged is None or evidence._judged[0] != state:
        evidence._judged = state, _judge(evidence)
    return evidence._judged[1]


def _judge(evidence: Evidence) -> Record:
    new, trouble = pooled(evidence.ours), evidence.trouble
    old = evidence.counterpart
    checked = launches.without_unchanged(old, new)[1] if old else new
    checks, warnings = _confirmed(evidence) + watched.unmeasured(checked), new.warnings
    if trouble and trouble.code == "shared-code":
        checks.append(Check("--cl-against", "unmeasured", trouble.text))
    found = _compare(evidence, old, new) if evidence.baseline and new.max_regression else None
    checks += launches.unchecked(checked) if found else []
    if trouble and trouble.code == "fails-again" and not (found and found.code == trouble.code):
        warnings += (trouble.text,)
    return new.replace(checks=tuple(checks), comparison=found, warnings=warnings)


def counted(records: Sequence[Record]) -> Sequence[Record]:
    """A test's first run is left out where there are later ones."""
    return [record for record in records if not record.first_run] or records


def pooled(records: Sequence[Record]) -> Record:
    """The first record, with the processes and the counts of all that count."""
    first, *others = kept = counted(records)
    if not others:
        return first
    ranges = {}
    for name in first.counts:
        seen = [count for record in kept for count in record.count_range(name) or ()]
        ranges[name] = min(seen), max(seen)
    return first.replace(
        count_ranges={name: span for name, span in ranges.items() if span[0] < span[1]},
        cost_draws=tuple(cost for record in kept for cost in record.cost_draws),
        processes=tuple(process for record in kept for process in record.processes),
        floor={name: max(record.floor.get(name, 0) for record in kept) for name in first.floor},
    )


def _confirmed(evidence: Evidence) -> list[Check]:
    """The absolute limits. A process that only took turns has checked none."""
    checked = [record for record in evidence.ours if record.checks]
    first, *again = (
        [record for record in checked if not record.first_run] or checked or evidence.ours
    )
    found = []
    for place, check in enumerate(first.checks):
        if limits.needs_confirming(check):
            same = (
                record.checks[place] for record in again if len(record.checks) == len(first.checks)
            )
            check = limits.confirm(check, [other for other in same if other.state != "unmeasured"])
        if evidence.trouble and evidence.is_out_of_budget and limits.needs_confirming(check):
            message = f"{check.message}, but {evidence.trouble.text}"
            check = Check(check.keyword, "inconclusive", message)
        found.append(check)
    return [check for check in found if check.keyword != "max_regression"]


def _compare(evidence: Evidence, old: Record | None, new: Record) -> Judgement:
    entry, trouble = evidence.entry, evidence.trouble
    origin = entry.origin if entry else evidence.baseline or ""
    if evidence.in_turns and trouble and not (old and evidence.is_out_of_budget):
        is_in_checks = trouble.code == "shared-code"
        why = "both sides would time the same code" if is_in_checks else trouble.text
        return Reason(trouble.code, why).judgement(baseline=origin)
    if old is None and evidence.in_turns:
        return reason("too-few-processes", needed="the other side").judgement(baseline=origin)
    if old is None:
        return reason("absent", baseline=origin).judgement(baseline=origin)
    if obstacle := comparable.obstacle(old, new):
        return reason("unlike", why=obstacle).judgement(baseline=origin)
    rule: Statistics
    if evidence.in_turns:
        looked = old.processes[-1 if old.first_run else 0]
        pairs = evidence.pairs or [paired.unpaired(looked, new.processes[0])]
        rule, is_confirmed = partial(paired.compare_pairs, pairs), len(pairs) >= paired.LOOKS[0]
        speedup = 1.0
        if comparable.same_work(evidence.theirs[0], evidence.ours[0]):  # pairs take no digest
            digest = evidence.ours[0].work_digest
            old, new = (side.replace(work_digest=digest) for side in (old, new))
    else:
        is_final = evidence.is_final and not (evidence.is_out_of_budget or new.first_run)
        rule = partial(saved.compare_records, old, new, is_final)
        is_confirmed = is_final or len(new.processes) >= saved.LEAST_PROCESSES
        speedup = saved.host_speedup(old, new)
    checked = launches.without_unchanged(old, new)
    measured = Measured(
        *checked,
        rule,
        evidence.suite,
        is_confirmed,
        evidence.may_end_early,
        speedup,
        evidence.is_upgrade,
    )
    is_estimated = bool(new.target) and bool(new.kernels or old.kernels or new.command_costs)
    found = regression.compare(Estimated(measured) if is_estimated else measured, origin)
    found = launches.allow_for_data(found, old, new, evidence.is_final)
    # Against a saved first run, any later run looks quick.
    is_unlike = old.first_run and not new.first_run and found.verdict != "slower"
    # With the same launches on both sides, an estimate does not depend on earlier tests.
    is_settled = target.is_simulated(found) and launches.have_same_shapes(old, new)
    is_open = new.first_run and found.verdict in ("slower", "inconclusive") and not is_settled
    if is_open or (is_unlike and not evidence.in_turns):
        found = reason("first-run").overrule(found)
    if trouble and evidence.is_out_of_budget and found.verdict == "inconclusive":
        found = trouble.overrule(found)
    if found.verdict != "slower" and entry and entry.first and (creep := _creep(entry.first, new)):
        return replace(found, causes=(creep, *found.causes))
    return found


def _creep(first: Entry, new: Record) -> str | None:
    """Steps that were each within the limit, and together are past it."""
    old, metric = first.record, new.headline
    limit = new.max_regression.get(metric, new.max_regression.get(HEADLINE))
    if limit is None or old.headline != metric or new.target or comparable.same_work(old, new):
        return None
    rule = partial(saved.compare_records, old, new, False)
    found = Measured(old, new, rule).judge(metric, limit)
    if found.verdict == "ok" or (found.change or 0) <= limit or (found.low or 0) <= 0:
        return None
    since = "last accepted" if old.accepted else "first saved"
    return (
        f"creep: small steps add up to {format_change(found.change or 0)} in {metric}, past the "
        f"{format_percent(limit)} limit, since it was {since} in {first.origin}"
    )
