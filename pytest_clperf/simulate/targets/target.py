"""What a target file holds."""

from __future__ import annotations

from typing import Any

import msgspec

from pytest_clperf.simulate.hardware import Amount, Count, Hardware, Model, Times
from pytest_clperf.simulate.targets import queries


class Driver(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the target's driver does, where no query tells."""

    language: str
    """The `-cl-std` of a build that names none."""
    macros: dict[str, str]
    """The predefined ones. They may hold `$architecture`, and the language's `$version`: 120."""
    has_macros_for_extensions: bool = False
    options: tuple[str, ...]
    """Patterns for the build options that it takes beside the standard's."""
    work_group_size: Count
    """A kernel's `CL_KERNEL_WORK_GROUP_SIZE`, and the most that it chooses for a launch."""
    largest_allocation: Count
    """What it really allows for one buffer, whatever `max_mem_alloc_size` says here."""
    largest_local_arrays: Count
    """What it really allows for the local arrays that a kernel declares."""
    image_formats: dict[str, str]
    """For each channel order its types, named as in `queries`."""


class Target(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    matches: str = ""
    """A pattern for the name that the real device has."""
    checked: str = "Not checked."
    """How far its answers were compared with the real device's."""
    error_factor: Amount = 1
    """How much wider the model's error is than on a GPU that it was calibrated on."""
    hardware: Hardware
    times: Times
    model: Model = Model()
    driver: Driver
    platform: dict[str, Any]
    device: dict[str, Any]
    """This and `platform` are the answers to queries, by the names in `queries`."""

    @property
    def language(self) -> str:
        return self.driver.language

    @property
    def extensions(self) -> tuple[str, ...]:
        return tuple(self.device["extensions"])

    @property
    def is_nvidia(self) -> bool:
        return self.hardware.maker == "nvidia"

    @property
    def image_formats(self) -> list[tuple[int, int]]:
        return [
            (queries.CHANNEL_ORDERS[order], queries.CHANNEL_TYPES[name])
            for order, names in self.driver.image_formats.items()
            for name in names.split()
        ]

    def predefined(self, language: str) -> dict[str, str]:
        """The macros for a `-cl-std` such as `CL1.2`."""
        version, architecture = f"{language[2]}{language[4]}0", self.hardware.architecture

        def filled(text: str) -> str:
            return text.replace("$version", version).replace("$architecture", architecture)

        names = [*self.extensions] if self.driver.has_macros_for_extensions else []
        if language == "CL3.0":
            names += (feature.split()[0] for feature in self.device.get("opencl_c_features", ()))
        given = {filled(name): filled(value) for name, value in self.driver.macros.items()}
        return dict.fromkeys(names, "1") | given

    @property
    def macros(self) -> dict[str, str]:
        return self.predefined(self.language)

    def choose_local_size(self, global_size: tuple[int, ...]) -> tuple[int, ...]:
        """As its driver does for a launch without one. NVIDIA's divides only the first dimension,
        and goes past its usual size where that would leave a tiny group."""
        room, sizes = self.driver.work_group_size, []
        for size in global_size:
            sizes.append(_largest_divisor(size, room))
            room = 1 if self.is_nvidia else room // sizes[-1]
        if self.is_nvidia and sizes[0] < self.hardware.warp:
            sizes[0] = _largest_divisor(global_size[0], self.device["max_work_group_size"])
        return tuple(sizes)


def _largest_divisor(number: int, most: int) -> int:
    return next(part for part in range(most, 0, -1) if number % part == 0)
