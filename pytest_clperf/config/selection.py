"""Which devices a selector means."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import DeviceInfo

NO_RUNTIME = (
    "no OpenCL device was found. Install your GPU's driver, or a CPU runtime: "
    "`apt install pocl-opencl-icd`, or this package's `pocl` extra"
)
_KINDS = ("gpu", "cpu", "accelerator", "custom", "simulator")


@dataclass(frozen=True)
class Listed:
    """A device, and each `(platform, device)` index at which the runtime lists it."""

    info: DeviceInfo
    places: tuple[tuple[int, int], ...]
    chosen_by: tuple[str, ...] = ()
    """Those of `PYOPENCL_TEST` and `PYOPENCL_CTX` for which pyopencl picks this device."""

    @property
    def index(self) -> str:
        return "{}:{}".format(*self.places[0]) if self.places else "-"


def select(selectors: Sequence[str], devices: Sequence[Listed], source: str) -> list[Listed]:
    """The devices that `selectors` name, in listing order. Every term must match one."""
    if source.startswith("PYOPENCL"):
        found = {selectors[0]: [device for device in devices if source in device.chosen_by]}
    else:
        found = {term: _term(term, devices) for s in selectors for term in _terms(s, devices)}
    for term, matches in found.items():
        if not matches:
            raise SettingError(f"{source}: {term!r} matches no device. {_choices(devices)}")
    return [device for device in devices if any(device in matches for matches in found.values())]


def matching(selector: str, devices: Sequence[Listed]) -> list[Listed]:
    """The devices that any term of `selector` names."""
    return [device for term in _terms(selector, devices) for device in _term(term, devices)]


def _terms(selector: str, devices: Sequence[Listed]) -> list[str]:
    if "," in selector.strip(" ,") and _term(selector, devices):
        return [selector]  # a name with a comma in it, as Mesa's have
    return [term.strip() for term in selector.split(",") if term.strip()] or [""]


def _term(term: str, devices: Sequence[Listed]) -> list[Listed]:
    term = term.strip().casefold()
    if term == "all":
        return list(devices)
    if term in _KINDS:
        return [device for device in devices if device.info.kind == term]
    if indexes := re.fullmatch(r"(\d+)\s*:\s*(\d+)", term):
        return [d for d in devices if (int(indexes[1]), int(indexes[2])) in d.places]
    if re.fullmatch(r"\d", term):
        return [d for d in devices if any(platform == int(term) for platform, _ in d.places)]
    return [device for device in devices if device.info.slug == term] or [
        d
        for d in devices
        if term and any(term in s.casefold() for s in (d.info.name, d.info.platform, d.info.slug))
    ]


def _choices(devices: Sequence[Listed]) -> str:
    if not devices:
        return f"In fact {NO_RUNTIME}."
    rows = (
        f"  {d.index}  {d.info.kind}  {d.info.slug}  ({d.info.name}; {d.info.platform})"
        for d in devices
    )
    return "Choose by index, kind, slug or part of a name:\n" + "\n".join(rows)
