"""What a target file holds."""

from __future__ import annotations

from typing import Any

import msgspec

from pytest_clperf.simulate.hardware import Count, Hardware, Model, Times


class Driver(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the target's driver does, where no query tells."""

    language: str
    """The `-cl-std` of a build that names none."""
    macros: dict[str, str]
    """Predefined, beside those of the language and of the extensions."""
    options: tuple[str, ...]
    """Patterns for the build options that it takes beside the standard's."""
    work_group_size: Count
    """A kernel's `CL_KERNEL_WORK_GROUP_SIZE`, and the most that it chooses for a launch."""
    largest_allocation: Count
    """What it really allows for one buffer, whatever `max_mem_alloc_size` says here."""


class Target(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    matches: str = ""
    """A pattern for the name that the real device has."""
    checked: str = "Not checked."
    """How far its answers were compared with the real device's."""
    hardware: Hardware
    times: Times
    model: Model = Model()
    driver: Driver
    platform: dict[str, Any]
    device: dict[str, Any]
    """This and `platform` are the answers to queries, by the names in `queries`."""

    @property
    def macros(self) -> dict[str, str]:
        return self.driver.macros

    @property
    def language(self) -> str:
        return self.driver.language

    @property
    def extensions(self) -> tuple[str, ...]:
        return tuple(self.device["extensions"])

    def choose_local_size(self, global_size: tuple[int, ...]) -> tuple[int, ...]:
        """As its driver does for a launch without one. NVIDIA's divides the first dimension."""
        room, sizes = self.driver.work_group_size, []
        for size in global_size:
            sizes.append(next(part for part in range(room, 0, -1) if size % part == 0))
            room = 1 if self.hardware.maker == "nvidia" else room // sizes[-1]
        return tuple(sizes)
