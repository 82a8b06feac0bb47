"""What a run and its fresh processes say to each other: one line of JSON for each message."""

from __future__ import annotations

import json
from typing import Any, Literal

import msgspec

from pytest_clperf.model.records import Method, Name, Record

PREFIX = b"clperf message: "
"""Tells a message from whatever the interpreter prints as it starts."""


class Message(msgspec.Struct, tag=True):
    pass


class Start(Message):
    """The first message to a worker: how to be the same pytest run."""

    arguments: list[str]
    plugins: list[str]
    import_path: list[str]
    files: list[str] | None
    """The only files to collect; None for all that the arguments select."""
    scratch: str = ""
    isolate: tuple[str, str, str] | None = None
    """For the other side: our checkout, theirs, and our root."""


class RerunRequest(Message):
    test: str
    wanted: list[Name] | None = None
    methods: list[tuple[Name, Method]] = []
    peaks: dict[str, float | str] = {}
    programs: list[str] = []
    """The programs that the test ran in the parent, and the files among their arguments."""
    effort: float = 1.0
    with_references: bool = False
    with_facts: bool = False
    with_proof: bool = False
    """Digesting makes commands wait, and PoCL compile. A test that fails is asked again without."""
    turns: bool = False


class TakeTurn(Message):
    pass


class GoOn(Message):
    pass


class ReleaseFixtures(Message):
    pass


class Ready(Message):
    tests: list[str] = []
    """The ids of its tests that use the timer."""
    addresses: list[str] = []
    """What to ask it for, to run each test that it measures."""


class Offer(Message):
    """The test has reached this measurement, and waits for turns."""

    name: Name
    samples: dict[str, list[float]] = {}
    """Those of the last turn."""


class Done(Message):
    outcome: Literal["passed", "failed", "skipped", "absent", "shared"]
    """`shared`: it used the other side's code."""
    message: str = ""
    records: list[Record] = []
    stuck: bool = False
    memory: int = 0
    """The bytes that the worker holds."""

    def counterpart(self, record: Record) -> Record | None:
        return next((each for each in self.records if each.key == record.key), None)


Request = Start | RerunRequest | TakeTurn | GoOn | ReleaseFixtures
Reply = Ready | Offer | Done


def dumps(value: object) -> str:
    """Through json, which unlike msgspec's encoder takes the lone surrogates of file names."""
    return json.dumps(msgspec.to_builtins(value))


def loads(text: str | bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(text), kind)


def line(message: Message) -> bytes:
    return b"\n" + PREFIX + dumps(message).encode() + b"\n"
