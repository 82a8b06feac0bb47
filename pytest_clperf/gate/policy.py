"""Which evidence a measurement still lacks. The conductor holds the rounds and the budgets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_clperf.judge import limits, paired, saved, target
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.model.records import Record

Need = Literal["look", "draw", "pair", "process", "copy"]
"""The other side alone; each side's launches once more; both sides in turns; this side alone, for
a verdict; and the same, only to be saved. In the order of gathering."""

_TO_CONFIRM = 3
_MOST_DRAWS = {"first-run": 2, "one-draw": 8}
"""How many processes may be asked for launches, while an estimate is in doubt for each reason."""
_MOST_PAIRS = {"first-run": paired.LOOKS[0], "varies": paired.LOOKS[0], "machine-busy": 1}
"""More than a few processes would not take these doubts away."""


@dataclass(frozen=True)
class Saving:
    processes: int | None = None
    """How many a saved measurement is drawn from; None for as many as its noise calls for."""


class MissingEvidence(NamedTuple):
    case: Evidence
    need: Need
    sure: int
    """How many rounds of it are sure to be needed."""
    severity: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.need != "look", -self.severity


def missing(evidence: Evidence, saving: Saving | None) -> MissingEvidence | None:
    """What to gather next."""
    judged = judge(evidence)
    found = _next(evidence, judged, saving)
    return MissingEvidence(evidence, *found, severity(judged)) if found else None


def _next(evidence: Evidence, judged: Record, saving: Saving | None) -> tuple[Need, int] | None:
    if evidence.is_final:
        return None
    found, pairs, least = judged.comparison, len(evidence.pairs), paired.LOOKS[0]
    if found and evidence.in_turns and not evidence.theirs:
        return "look", 1
    is_noisy = found is not None and not target.is_simulated(found)
    in_doubt = is_noisy and judged.verdict == "inconclusive"
    if found and not is_noisy and len(evidence.ours) < _MOST_DRAWS.get(found.code, 0):
        return "draw", 1
    if found and evidence.in_turns:
        # The other side ran first, and may have filled a cache for both.
        is_first_look = judged.first_run and len(evidence.theirs) == 1
        if is_first_look and in_doubt and (found.change or 0) < 0:
            return "look", 1
        most = _MOST_PAIRS.get(found.code, paired.LOOKS[-1])
        if pairs < (most if in_doubt else least if is_noisy and found.verdict == "slower" else 0):
            is_likely = looks_slower(judged) and not judged.first_run
            return "pair", max(least - pairs, 1) if is_likely else 1
    if (more := _to_decide(evidence, judged, in_doubt and not evidence.in_turns)) > 0:
        return "process", more
    more = _to_save(evidence, judged, saving) if saving else 0
    return ("copy", more) if more > 0 else None


def _to_decide(evidence: Evidence, judged: Record, in_doubt: bool) -> int:
    if judged.first_run:  # it depends on the tests before it, so it neither fails nor is kept
        is_open = in_doubt or judged.verdict == "faster" or any(c.fails for c in judged.checks)
        return int(is_open and not evidence.ours[1:])
    wanted = 0
    if in_doubt and judged.comparison:
        most = _TO_CONFIRM if judged.comparison.code in _MOST_PAIRS else saved.MOST_PROCESSES
        wanted = int(len(judged.processes) < most)
    if any(map(limits.needs_confirming, judged.checks)):
        checked = [record for record in evidence.ours if record.checks and not record.first_run]
        wanted = max(wanted, _TO_CONFIRM - len(checked))
        if any(limits.is_near_miss(check, judged) for check in judged.checks):
            seen = sum(len(record.processes) for record in checked)
            wanted = max(wanted, int(seen < saved.MOST_PROCESSES))
    return wanted


def _to_save(evidence: Evidence, judged: Record, saving: Saving) -> int:
    # A run that is compared in turns is saved for the record, and seldom as a baseline.
    wanted = saving.processes or int(evidence.in_turns)
    if judged.first_run:
        return 0 if evidence.ours[1:] else wanted or saved.LEAST_PROCESSES
    wanted = wanted or saved.processes_to_save(judged.processes, judged.headline)
    return wanted - len(judged.processes)


def looks_slower(judged: Record) -> bool:
    return severity(judged) > 0


def severity(judged: Record) -> float:
    """How far past a limit it looks, as a fraction; 0 or less if it looks within all."""
    found = judged.comparison
    misses = [check.miss - 1 for check in judged.checks if check.state == "broken" and check.miss]
    if found and found.new is not None and found.old is not None and found.verdict != "ok":
        misses.append(found.new / (found.old or 0.5) - 1 - (found.limit or 0))
    return max(misses, default=0.0)
