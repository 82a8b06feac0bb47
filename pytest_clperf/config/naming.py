"""Names for a device that survive driver updates."""

from __future__ import annotations

import re
import unicodedata

POCL = "Portable Computing Language"

# PoCL names a CPU "<its driver>-<LLVM's name for the core>-<model>". Updates change the first two.
_POCL_CPU = re.compile(r"(pthread|cpu-minimal|cpu|basic)(?:-(?:[a-z0-9_]*-)*(.*))?")
_POCL_DRIVERS = {"pthread": "cpu", "cpu": "cpu", "basic": "basic", "cpu-minimal": "basic"}
_MESA_DETAILS = re.compile(r"\((?:[^()]*\b(?:LLVM|DRM|ACO)\b[^()]*)\)")
_VERSION = re.compile(r"\bv?\d+(?:\.\d+)+(?![.\d]*\s*GHz)\S*", re.I)
_NOT_IN_A_SLUG = re.compile(r"\((?:r|tm)\)|[®™]|@.*|\[?0x[0-9a-f]+\]?|\bprocessor\b", re.I)
_SHORT_PLATFORMS = {POCL: "pocl", "AMD Accelerated Parallel Processing": "amd"}

# Mesa lists the chip in its parenthesis, after its own driver's name and among versions.
_MESA_CHIP = re.compile(r"\((?:(?:radeonsi|r600), )?(?!(?:radeonsi|r600|ACO)\b)(\w+)(?=,)")
_RENAMED_CHIPS = {
    "sienna_cichlid": "navi21",
    "navy_flounder": "navi22",
    "dimgrey_cavefish": "navi23",
    "beige_goby": "navi24",
    "yellow_carp": "rembrandt",
    "gfx1036": "raphael_mendocino",
    "gfx1100": "navi31",
    "gfx1101": "navi32",
    "gfx1102": "navi33",
    "gfx1103_r1": "phoenix",
    "gfx1103_r2": "phoenix2",
}
# Patterns in "platform / name" that drivers have changed, and the spelling that the key uses.
_RESPELLINGS = (
    (r"(\bgfx[0-9a-f]+)[:+]\S+", r"\1"),  # ROCm's features: gfx90a:sramecc+:xnack-
    (r"^(Intel\(R\) OpenCL) U?HD (Graphics)", r"\1 \2"),
    (r"^Intel\(R\) CPU Runtime for OpenCL\(TM\) Applications", "Intel(R) OpenCL"),
    (r"(\d{3}\w*(?: Graphics)?) \[0x[0-9a-f]+\]", r"\1"),  # a PCI id after a model number
    (r"^(NVIDIA CUDA /) (?!NVIDIA)", r"\1 NVIDIA "),
    (r"/ (?:AMD )?Radeon(?: ?\(TM\))?", "/ AMD Radeon"),
)


def device_key(platform: str, name: str) -> str:
    """The same before and after a driver update, and different for different chips."""
    key = f"{_steady(platform)} / {_steady_name(platform, name)}"
    for pattern, spelling in _RESPELLINGS:
        key = re.sub(pattern, spelling, key)
    if (details := _MESA_DETAILS.search(name)) and (chip := _MESA_CHIP.match(details[0])):
        key += f" ({_RENAMED_CHIPS.get(chip[1].lower(), chip[1].lower())})"
    return key


def device_slug(platform: str, name: str) -> str:
    """Lower-case words, such as `nvidia-h100-80gb-hbm3` or `pocl-basic-amd-epyc`."""
    vendor = _words(_SHORT_PLATFORMS.get(platform.strip(), _steady(platform)))[:1]
    words = _words(_steady_name(platform, name))
    words = words if words[:1] == vendor else vendor + words
    while len(words) > 3 and len("-".join(words)) > 48:
        words.pop()
    return "-".join(words) or "device"


def _steady(text: str) -> str:
    return " ".join(_VERSION.sub("", _MESA_DETAILS.sub("", text)).split())


def _steady_name(platform: str, name: str) -> str:
    if platform.strip() == POCL and (match := _POCL_CPU.fullmatch(name.strip())):
        name = f"{_POCL_DRIVERS[match[1]]} {match[2] or ''}"
    return _steady(name)


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", _NOT_IN_A_SLUG.sub(" ", text))
    return re.findall(r"[a-z0-9]+", plain.encode("ascii", "ignore").decode().lower())
