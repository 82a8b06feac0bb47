"""Run one test in two workers, which take turns at each measurement and never run at once."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pytest_clperf.judge.paired import Pair, pair_of
from pytest_clperf.measure.job import Job
from pytest_clperf.model.records import Name
from pytest_clperf.opencl.clock import now
from pytest_clperf.workers.messages import Done, Offer, Request
from pytest_clperf.workers.worker import Worker, WorkerError

_LEAST_TURNS, _USUAL_TURNS, _MOST_TURNS = 3, 7, 80
_PRECISE = 0.05
"""A pair ends early once its standard error is this share of the limit."""
_TIME_PER_PAIR, _TIME_FOR_SLOW_CALLS = 0.08, 1.0


class Player:
    """A worker in the middle of a test: it offers turns at a measurement, or is done."""

    def __init__(self, worker: Worker, job: Job, timeout: Callable[[], float]) -> None:
        self._worker, self._job, self._timeout = worker, job, timeout
        self.offer: Name | None = None
        self.done: Done | None = None

    def start(self) -> None:
        self.ask(self._job)

    def ask(self, request: Request) -> dict[str, list[float]]:
        if self.done is not None:
            return {}
        try:
            reply = self._worker.ask(request, self._timeout())
        except WorkerError as error:
            reply = Done("failed", str(error))
        if isinstance(reply, Offer):
            self.offer = reply.name
            return reply.samples
        assert isinstance(reply, Done)
        self.offer, self.done = None, reply
        return {}


class Goal(NamedTuple):
    """When a pair has had turns enough at one measurement."""

    limits: Mapping[str, float]
    """On the metrics that it should know well."""
    is_cleared: Callable[[dict[str, Pair]], bool] | None = None
    """Whether readings such as these leave no doubt."""


def play(new: Player, old: Player, goals: Mapping[Name, Goal]) -> dict[Name, dict[str, Pair]]:
    """The pair's result, by metric, for each of the measurements that both sides reached."""
    waiting, played = dict(goals), {}
    for side in _shuffled(new, old):
        side.start()
    while new.done is None or old.done is None:
        if (name := new.offer) is not None and name == old.offer and name in waiting:
            played[name] = _take_turns(new, old, waiting.pop(name))
            new.ask("go on")
            old.ask("go on")
        elif new.done is None and (old.done or old.offer in waiting):
            new.ask("go on")
        else:
            old.ask("go on")
    return played


def _shuffled(*sides: Player) -> list[Player]:
    # Not the shared generator, which tests and pytest-randomly seed.
    return random.SystemRandom().sample(sides, len(sides))


def _take_turns(new: Player, old: Player, goal: Goal) -> dict[str, Pair]:
    blocks: dict[Player, list[dict[str, list[float]]]] = {new: [], old: []}
    began, limits = now(), goal.limits

    def pairs(metrics: Iterable[str]) -> dict[str, Pair]:
        found = {
            metric: pair_of(*([b.get(metric, ()) for b in blocks[side]] for side in (old, new)))
            for metric in metrics
        }
        return {metric: pair for metric, pair in found.items() if pair is not None}

    for turn in range(1, _MOST_TURNS + 1):
        for side in _shuffled(new, old):
            blocks[side].append(side.ask("take a turn"))
        exhausted = not all(side[-1].get("host_time") for side in blocks.values())
        enough = now() - began > (_TIME_PER_PAIR if turn >= _USUAL_TURNS else _TIME_FOR_SLOW_CALLS)
        if exhausted or enough or (goal.is_cleared and goal.is_cleared(pairs(blocks[new][0]))):
            break
        watched = pairs(limits) if turn >= _LEAST_TURNS else {}
        if watched and all(pair.error < _PRECISE * limits[m] for m, pair in watched.items()):
            break
    return pairs({metric for block in blocks[new] for metric in block})
