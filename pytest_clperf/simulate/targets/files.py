"""Finds and reads target files."""

from __future__ import annotations

import functools
import os
import re
import struct
import sys
from pathlib import Path
from typing import Any

import msgspec

from pytest_clperf.model.errors import SettingError
from pytest_clperf.simulate.targets import queries
from pytest_clperf.simulate.targets.target import Target

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FOLDER = Path(__file__).parent
ALIASES = {"nvidia": "h100", "amd": "rx6900xt"}
_NEEDED = {
    "platform": "name vendor version profile extensions",
    "device": "type name vendor version extensions max_compute_units max_work_group_size "
    "max_work_item_sizes local_mem_size max_constant_buffer_size max_constant_args "
    "max_parameter_size global_mem_size max_mem_alloc_size",
}


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """The file of a bundled target, or the file that is named."""
    plain = re.sub(r"[\s_-]", "", str(name)).lower()
    if path := bundled().get(ALIASES.get(plain, plain)):
        return path
    path = folder / Path(name).expanduser()
    if os.path.exists(path) or path.suffix == ".toml":  # noqa: PTH110 - any length
        return path.absolute()
    raise SettingError(
        f"{str(name)!r} is not a GPU that can be simulated. Choose one of "
        f"{', '.join([*ALIASES, *bundled()])}, or give the path of a target file."
    )


def find_target(name: str | Path) -> Target:
    path = locate(name)
    return _load(path, _read(path))


def target_of_device(name: str) -> Target | None:
    """The bundled target for a real device, by `CL_DEVICE_NAME`, or else its maker's first."""
    for target in map(find_target, bundled()):
        if target.matches and re.search(target.matches, name):
            return target
    makers = {"nvidia": r"NVIDIA|GeForce|Tesla|Quadro", "amd": r"\bgfx\d|Radeon|Instinct"}
    return next((find_target(maker) for maker in makers if re.search(makers[maker], name)), None)


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return re.sub(r"\r\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig"))
    except OSError as error:
        raise SettingError(f"The target file {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _invalid(path, f"line {line} is not UTF-8") from None


_OWN = ("name", "matches", "checked")
"""These are not taken from the target that a file is like."""


def _invalid(path: Path, why: str) -> SettingError:
    return SettingError(
        f"The target file {path} is not valid: {why}. Compare it with {FOLDER / 'h100.toml'}."
    )


def tables(path: Path, text: str | None = None) -> dict[str, Any]:
    """What a file says, over what the bundled target that it is `like` says."""
    try:
        own = tomllib.loads(_read(path) if text is None else text)
    except tomllib.TOMLDecodeError as error:
        raise _invalid(path, str(error)) from None
    if "like" not in own:
        return own
    like = own.pop("like")
    if not isinstance(like, str) or like not in bundled():
        raise _invalid(path, f"`like` must be one of {', '.join(bundled())}")
    merged = {key: value for key, value in tables(bundled()[like]).items() if key not in _OWN}
    for key, value in own.items():
        merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return merged


@functools.lru_cache(maxsize=32)
def _load(path: Path, text: str) -> Target:
    try:
        target = msgspec.convert({"name": path.stem} | tables(path, text), Target)
    except msgspec.ValidationError as error:
        raise _invalid(path, str(error).replace("`$.", "`")) from None
    if problem := next(iter(_problems(target)), None):
        raise _invalid(path, problem)
    target.platform.update(queries.implied(target.platform) | target.platform)
    target.device.update(queries.implied(target.device) | target.device)
    return target


def _problems(target: Target) -> list[str]:
    problems = []
    for table, known in (("platform", queries.PLATFORM), ("device", queries.DEVICE)):
        answers = getattr(target, table)
        for key, value in answers.items():
            if key not in known:
                problems.append(f"`{table}.{key}` is not a query of OpenCL's")
                continue
            try:
                known[key][1].pack(value)
            except (TypeError, ValueError, AttributeError, OverflowError, struct.error):
                problems.append(f"`{table}.{key}` must be {known[key][1].wanted}")
        needed = _NEEDED[table].split()
        problems += [f"`{table}.{key}` is missing" for key in needed if key not in answers]
        problems += [f"`{table}.{key}` must not be 0" for key in needed if answers.get(key) == 0]
    sizes = target.device.get("max_work_item_sizes")
    if isinstance(sizes, list) and (len(sizes) != 3 or not all(sizes)):
        problems.append("`device.max_work_item_sizes` must be three sizes above 0")
    if not re.fullmatch(r"CL(1\.[012]|[23]\.0)", target.language):
        problems.append('`driver.language` must be a `-cl-std`, such as "CL1.2"')
    for table in ("hardware", "times"):
        figures = msgspec.structs.asdict(getattr(target, table)).items()
        problems += [f"`{table}.{key}` must be finite" for key, x in figures if x == float("inf")]
    try:
        _ = target.image_formats
    except KeyError as error:
        problems.append(f"`driver.image_formats` has {error}, which is no channel order or type")
    for key, patterns in (("matches", [target.matches]), ("driver.options", target.driver.options)):
        try:
            list(map(re.compile, patterns))
        except re.error as error:
            problems.append(f"`{key}` has a bad pattern ({error})")
    return problems
