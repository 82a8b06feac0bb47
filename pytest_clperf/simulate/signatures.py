"""Read the kernels' parameters, and the sizes of a program's variables, from its LLVM IR."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Literal

import msgspec

Kind = Literal["value", "global", "constant", "local", "image", "sampler"]
KERNEL = re.compile(
    r'^define .*?(?:ptx|spir)_kernel .*?@"?([\w.$]+)"?\((.*?)\) (?:local_|#).*', re.M
)
VARIABLE = re.compile(
    r'^@"?(?P<name>[^ "]+)"? = (?P<linkage>[a-z_ ]*)addrspace\((?P<space>\d)\) '
    r"(?P<kind>global|constant) (?P<rest>.*)",
    re.M,
)
_SPACES: dict[str, Kind] = {"0": "value", "1": "global", "2": "constant", "3": "local"}


class Parameter(msgspec.Struct, frozen=True):
    name: str
    type_name: str
    kind: Kind
    access: str
    qualifiers: str
    size: int
    alignment: int


class Signature(msgspec.Struct, frozen=True):
    parameters: tuple[Parameter, ...]
    required_size: tuple[int, ...] | None


def signatures_in(code: str) -> dict[str, Signature]:
    metadata = dict(re.findall(r"^(!\d+) = !\{(.*)\}$", code, re.M))
    measure, found = _measurer(code), {}
    for kernel in KERNEL.finditer(code):
        lists = {
            name: [a or b for a, b in re.findall(r'!"(.*?)"|i32 (\d+)', metadata[number])]
            for name, number in re.findall(r"!(?:kernel_arg_|reqd_)(\w+) (!\d+)", kernel[0])
        }
        parameters = []
        for place, declared in enumerate(re.findall(r"(?:^|, )(.*?) %[\w.]+", kernel[2])):
            name, spelt, base, access, qualifiers, space = (
                lists[key][place]
                for key in ("name", "type", "base_type", "access_qual", "type_qual", "addr_space")
            )
            kind = _SPACES[space]
            if re.fullmatch(r"image\w+_t|sampler_t", base):
                kind = "sampler" if base == "sampler_t" else "image"
            by_value = re.search(r"byval\((.*)\)(?: align (\d+))?", declared)
            size, alignment = measure(by_value[1] if by_value else _leading_type(declared))
            alignment = int((by_value and by_value[2]) or alignment)
            parameters.append(Parameter(name, spelt, kind, access, qualifiers, size, alignment))
        required = tuple(map(int, lists.get("work_group_size", ()))) or None
        found[kernel[1]] = Signature(tuple(parameters), required)
    return found


def bytes_in_space(code: str, space: int) -> int:
    """Of all the program's variables in one address space."""
    measure = _measurer(code)
    variables = (found for found in VARIABLE.finditer(code) if int(found["space"]) == space)
    return sum(measure(_leading_type(found["rest"]))[0] for found in variables)


def _leading_type(text: str) -> str:
    depth = 0
    for place, character in enumerate(text):
        depth += (character in "[<{(") - (character in "]>})")
        if character in " ," and not depth and not text.startswith(" addrspace", place):
            return text[:place]
    return text


def _measurer(code: str) -> Callable[[str], tuple[int, int]]:
    """A function from a type to its size and its alignment."""
    import llvmlite.binding as llvm

    head = "\n".join(re.findall(r"^(?:target datalayout|%.* = type ).*", code, re.M))

    def measure(spelt: str) -> tuple[int, int]:
        module = llvm.parse_assembly(f"{head}\n@v = external global {spelt}", llvm.create_context())
        layout = llvm.create_target_data(module.data_layout)
        kind = module.get_global_variable("v").global_value_type
        return layout.get_abi_size(kind), layout.get_abi_alignment(kind)

    return functools.cache(measure)
