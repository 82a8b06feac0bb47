"""Build programs from source text, source files and device binaries."""

from __future__ import annotations

import os
import platform as platform_module
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import pyopencl as cl

from pytest_clperf.config.naming import POCL
from pytest_clperf.model import secrets, text
from pytest_clperf.model.errors import BuildError
from pytest_clperf.opencl.sources import SourceTree

_BINARIES = (".aocx", ".xclbin", ".awsxclbin", ".bin")
_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
_LOOKS_LIKE_A_PATH = re.compile(r"[^\n;{#]*\.(cl|ocl|spv|aocx|xclbin|bin)")
_QUOTED_OR_OPTION_BREAK = re.compile(r"""("[^"]*"|'[^']*')|\s+(?=--?[A-Za-z])""")
_TAKES_A_VALUE = re.compile(r"(-I|-D|-include|--include-directory)\s*(.*)", re.S)
_NOT_IN_AN_INCLUDE = re.compile(r'["\\\n\udc80-\udcff]')
_NO_FILE = Path(os.devnull, "source")
# What drivers call the text that they are handed, before a line number.
_MAIN_TEXT = re.compile(r"(?:<kernel>|<source>|(?<!\S)input\.cl|\S*/tempfile\S*\.cl)(?=:\d)")
_OLD_POCL = (
    "This PoCL is older than the processor. Install your system's (apt install pocl-opencl-icd), "
    "or conda-forge's, in its place."
)
HEADERS = Path(__file__).with_name("include")


def split_options(options: str | Sequence[str]) -> list[str]:
    """A str is split as a shell would. An item of a list is split before each further option."""
    if isinstance(options, str):
        try:
            return text.split_words(options)
        except ValueError as error:
            raise BuildError(
                f"cannot split the options {options!r}: {error}. Pass a list."
            ) from None
    words: list[str] = []
    for item in map(os.fspath, options):
        if os.path.exists(item.removeprefix("-I").strip()):  # noqa: PTH110 - any length
            words.append(item.strip())
        else:
            parts = _QUOTED_OR_OPTION_BREAK.sub(lambda found: found[1] or "\0", item.strip())
            words += filter(None, parts.split("\0"))
    return words


def without_folders(options: Sequence[str]) -> str:
    """The options that are worth comparing between runs: paths differ with the checkout."""
    _, headers, rest = parse_options(options)
    included = (f"-include {Path(name).name}" for name in headers)
    return secrets.concealed_options(" ".join([*rest, *included]))


def parse_options(options: Sequence[str]) -> tuple[list[Path], list[str], list[str]]:
    """The `-I` folders, the `-include` files, and the other options, one to an item."""
    folders, headers, rest, words = [], [], [], iter(options)
    for word in words:
        if not (option := _TAKES_A_VALUE.fullmatch(word)):
            rest.append(word)
            continue
        if not (value := option[2] or next(words, "")):
            raise BuildError(f"the build option {word} needs a value after it.")
        if option[1] == "-D":
            rest.append(word if option[2] else f"-D {value}")
        elif option[1] == "-include":
            headers.append(value.strip("\"'"))
        else:
            folders.append(Path(value.removeprefix("=").strip("\"'")))
    return folders, headers, rest


def build(
    context: cl.Context,
    device: cl.Device,
    source: object,
    options: Sequence[str] = (),
    on_read: Callable[[Path], None] | None = None,
) -> cl.Program:
    """`options` come from `split_options`. `on_read` is told of each of the user's headers."""
    secrets.remember(options)  # a build log may quote them
    if isinstance(source, str):
        if _LOOKS_LIKE_A_PATH.fullmatch(source):
            raise BuildError(f"build() reads a str as source text: pass Path({source!r}).")
        return _from_text(context, device, text.with_plain_lines(source), None, options, on_read)
    if not isinstance(source, os.PathLike):
        raise BuildError(f"build() takes a str of source or a Path, not {type(source).__name__}.")
    path = Path(source)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BuildError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    is_spirv = data.startswith(_SPIRV_MAGIC)
    if not is_spirv and path.suffix.lower() not in (*_BINARIES, ".spv"):
        decoded = text.decode(data)
        if "\0" not in decoded:
            return _from_text(context, device, decoded, path, options, on_read)
    if is_spirv and "SPIR-V" not in _il_versions(device):
        raise BuildError(f"{path} is SPIR-V, which {device.name} cannot load. Build from source.")
    try:
        program = cl.Program(context, data) if is_spirv else cl.Program(context, [device], [data])
        return _compile(program, device, parse_options(options)[2])
    except (cl.Error, MemoryError) as error:  # Clover takes the first bytes for a length
        raise BuildError(
            f"{path} is not a binary that {device.name} can load ({error}). Compile it for this "
            "device and driver."
        ) from error


def _il_versions(device: cl.Device) -> str:
    try:
        return str(device.il_version)
    except (cl.Error, AttributeError):
        return ""


def _from_text(
    context: cl.Context,
    device: cl.Device,
    source: str,
    path: Path | None,
    options: Sequence[str],
    on_read: Callable[[Path], None] | None,
) -> cl.Program:
    name = str(path) if path else "the source text"
    if not device.compiler_available:
        raise BuildError(f"cannot build {name}: {device.name} has no compiler. Pass a binary.")
    folders, forced, options = parse_options(options)
    more_folders, _, more = parse_options(os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split())
    main = path.parent.resolve() / _NOT_IN_AN_INCLUDE.sub("_", path.name) if path else _NO_FILE
    tree = SourceTree([*folders, HEADERS, *more_folders, main.parent], [*options, *more])
    tree.add(main, source)
    tops = []
    for header in forced:
        if not (found := tree.find(header, Path.cwd())):
            raise BuildError(f"cannot build {name}: -include {header} names no file.")
        tops.append(found)
    tree.add_headers()
    for file in tree.files:
        if on_read and file != main and file.parent != HEADERS.resolve():
            on_read(file)
    if (define := _clock_define(device)) and any("CLPERF_" in s for s in tree.files.values()):
        options.append(define)
        # The extension's functions are declared only from OpenCL C 3.0, and the default is 1.2.
        if define.endswith("KHR") and not any("-cl-std" in option for option in options):
            options.append("-cl-std=CL3.0")
    defines = _as_defines(options)
    if defines or len(tree.files) > 1 or main.name in source or "__FILE__" in source:
        try:
            options = [*(option for option in options if option not in defines), *tree.write()]
        except OSError as error:
            raise BuildError(f"cannot copy {name} for the compiler: {error}") from error
        includes = (f'#include "{tree.copy_of(file).as_posix()}"\n' for file in (*tops, main))
        source, label = "".join([*defines.values(), *includes]), "<options>"
    else:
        label = str(path or "source")
    try:
        with tree.hide_working_directory():
            return _compile(cl.Program(context, source), device, options)
    except cl.Error as error:
        if saved := re.search(r"\n\(source saved as (.*)\)\Z", str(error)):  # by pyopencl
            Path(saved[1]).unlink(missing_ok=True)
        log = re.sub(r"(?s)^.*?Build on [^\n]*|\n\((?:options|source saved)[^\n]*", "", str(error))
        log = _MAIN_TEXT.sub(lambda _: label, tree.with_real_paths(log))
        log = log.replace(str(_NO_FILE), _NO_FILE.name)
        log = re.sub(r"In file included from <options>.*\n", "", log).strip()
        if "unknown target CPU" in log:
            log = f"{_OLD_POCL}\n{log}"
        raise BuildError(f"cannot build {name} for {device.name}:\n{log or error}") from None


def _as_defines(options: Sequence[str]) -> dict[str, str]:
    """Each `-D` as a `#define`, if one has spaces or quotes, which some drivers crash on."""
    macros = {o: o[2:].strip() for o in options if o[:2] == "-D" and o.count('"') % 2 == 0}
    defines = {}
    if any(re.search(r'[\s"]', macro) for macro in macros.values()):
        for option, macro in macros.items():
            # As drivers read them, quotes only group words, unless they are escaped.
            name, equals, value = re.sub(r'\\(")|"', r"\1", macro).partition("=")
            value = re.sub(r"^'([^']+ [^']+)'$", r"\1", value)
            defines[option] = f"#define {name} {value if equals else 1}\n"
    return defines


def _clock_define(device: cl.Device) -> str | None:
    """Tells clperf_clock.h which clock is safe. Mesa exits on the wrong one."""
    platform = device.platform.name
    if "cl_khr_kernel_clock" in device.extensions:
        return "-DCLPERF_CLOCK_KHR"
    if platform == "NVIDIA CUDA":
        return "-DCLPERF_CLOCK_PTX"
    on_x86 = platform_module.machine().lower() in ("x86_64", "amd64")
    if platform == POCL and device.type & cl.device_type.CPU and on_x86:
        return "-DCLPERF_CLOCK_CYCLES"
    return None


def has_kernel_clock(device: cl.Device) -> bool:
    return _clock_define(device) is not None


def _compile(program: cl.Program, device: cl.Device, options: Sequence[str]) -> cl.Program:
    with warnings.catch_warnings():
        # Several drivers write a log for a clean build, which would break `-W error`.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        warnings.filterwarnings("ignore", "PyOpenCL compiler caching failed")
        program.build(list(options), devices=[device])
    return program
