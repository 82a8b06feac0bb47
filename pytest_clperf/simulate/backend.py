"""From a program's LLVM IR to one kernel's PTX.

NVIDIA's driver optimises with NVVM, which is built on LLVM 7 and unrolls in its own way. It is
used where it can be. Otherwise clang does the work, and the code is further from the driver's.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from pytest_clperf.simulate import tools
from pytest_clperf.simulate.errors import CompileError
from pytest_clperf.simulate.signatures import KERNEL, VARIABLE

_NVVM_HEAD = """target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-\
i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!999999999}
!999999999 = !{i32 2, i32 0, i32 3, i32 1}
declare float @llvm.nvvm.mul.rn.f(float, float)
declare double @llvm.nvvm.mul.rn.d(double, double)"""
_FOR_LLVM_7: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (
        r' c"[^"]*"',
        lambda text: text[0].replace(" ", r"\20").replace(r"\20", " ", 1),
    ),  # hides its words
    (r"target datalayout.*", _NVVM_HEAD),
    (r" (noundef|mustprogress|nofree|nosync|willreturn|nocallback|immarg)\b", ""),
    (r" (byval|sret)\((?:[^()]|\([^()]*\))*\)", r" \1"),
    (r" poison\b", " undef"),
    # NVVM takes any flag for leave to change a result. It fuses all but these multiplications.
    (
        r"= fmul (f|d)(loat|ouble) (\S+), ([^\s,]+)",
        r"= call \1\2 @llvm.nvvm.mul.rn.\1(\1\2 \3, \1\2 \4)",
    ),
    (r"(= [a-z ]+?)(?<!reassoc)(?: (?:nnan|ninf|nsz|arcp|contract|afn))+ ", r"\1 "),
    (r"(= (?:phi|select)) (?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn) )+", r"\1 "),
    (r"call i1 @llvm\.is\.constant\.\w+\([^)]*\)", "or i1 false, false"),
    (r"(?m)^declare !dbg !\d+", "declare"),
    (r" elementtype\((?:[^()]|\([^()]*\))*\)", ""),
    (r"fneg ((?:[a-z]+ )*)(half|float|double) ", r"fsub \1\2 -0.0, "),
    (
        r"fneg ((?:[a-z]+ )*)(<(\d+) x (\w+)>) ",
        lambda m: f"fsub {m[1]}{m[2]} <{', '.join([f'{m[4]} -0.0'] * int(m[3]))}>, ",
    ),
    (r"(= (?:atomicrmw|cmpxchg) .*), align \d+", r"\1"),
    (r"(attributes #\d+ = \{) *\}", r"\1 nounwind }"),
    (r"spFlags: [\w |]*DISPFlagDefinition[\w |]*", "isDefinition: true, isOptimized: true"),
    (r"spFlags: [\w |]+", "isDefinition: false"),
    (r" \| DIFlagAllCallsDescribed|, (flags: DIFlagAllCallsDescribed|nameTableKind: \w+)", ""),
    (r"DW_LANG_OpenCL", "DW_LANG_C99"),
    (r'!\{i32 [4-9], (!".*")', r"!{i32 1, \1"),
)


def changing_variables(code: str) -> dict[str, str]:
    """The variables of program scope. For each one's name, the name that it has in PTX."""
    found = (
        v["name"] for v in VARIABLE.finditer(code) if (v["space"], v["kind"]) == ("1", "global")
    )
    return {name: name.replace(".", "_$_") for name in found}


def to_ptx(code: str, kernel: str | None, options: Collection[str], architecture: str) -> str:
    """With no kernel, only the variables are left. Raises `CompileError`."""

    def has(*wanted: str) -> int:
        return int(any(option in options for option in wanted))

    code, nvvm, maths = _alone(code, kernel), tools.nvvm(), tools.libdevice()
    is_fast = has("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")
    is_exact, flushes = has("-cl-fp32-correctly-rounded-divide-sqrt"), has("-cl-denorms-are-zero")
    level = 0 if has("-cl-opt-disable", "-cl-nv-opt-level=0") else 3
    if nvvm and maths:
        code = _for_llvm_7(code)
        flags = [f"-arch={architecture.replace('sm', 'compute')}", f"-opt={level}"]
        flags += [f"-prec-div={is_exact}", f"-prec-sqrt={is_exact}", f"-ftz={flushes | is_fast}"]
        script = Path(__file__).with_name("nvvm.py")
        done = tools.run([sys.executable, "-IS", script, nvvm.path, maths.path, *flags], code)
    else:
        flags = ["-x", "ir", "-S", f"-O{level}", "-fno-dwarf-directory-asm"]
        flags += ["-mllvm", f"-nvptx-prec-divf32={1 + is_exact - is_fast}"]
        flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(maths.path)] if maths else []
        done = tools.run_clang(flags, code)
    if done.returncode:
        errors = [
            line for line in done.stderr.splitlines() if line and "warning" not in line.lower()
        ]
        raise CompileError(f"the target's compiler failed on it: {' '.join(errors[:2])}")
    return done.stdout


def _for_llvm_7(code: str) -> str:
    for pattern, replacement in _FOR_LLVM_7:
        code = re.sub(pattern, replacement, code)
    # Its inliner leaves a loop's own place in the old function, and its verifier then objects.
    places = set(re.findall(r"(?m)^(!\d+) = !DILocation", code))

    def loop(found: re.Match[str]) -> str:
        kept = (part for part in found[2].split(", ") if part not in places)
        return f"{found[1]} = distinct !{{{', '.join(kept)}}}"

    return re.sub(r"(?m)^(!\d+) = distinct !\{(\1, .*)\}", loop, code)


def _alone(code: str, kernel: str | None) -> str:
    """The IR with one kernel left, so that the optimiser spends no time on the others."""

    def function(found: re.Match[str]) -> str:
        if (head := KERNEL.match(found[0])) and head[1] == kernel:
            return found[0]
        linkage = r"^define (?:(?:internal|dso_local|weak|linkonce_odr|available_externally) )*"
        return re.sub(linkage, "define internal ", found[0])

    for name, plain in changing_variables(code).items():  # another kernel may change them
        code = re.sub(rf"(?m)^(@{re.escape(name)} = )internal ", r"\1", code)
        code = re.sub(rf"@{re.escape(name)}(?![\w.])", f"@{plain}", code)
    code, own = re.sub(r"(?m)^define .*", function, code), re.escape(kernel or " ")
    code = re.sub(r'"(target-cpu|target-features|frame-pointer)"="[^"]*"', "", code)
    # Clang before 20 lists the kernels apart.
    listed = ", ".join(re.findall(rf'(?m)^(!\d+) = .* @{own}, !"kernel"', code))
    code = re.sub(r"(?m)^(!nvvm.annotations = ).*", rf"\1!{{{listed}}}", code)
    # Clang never inlines a kernel's body, and a driver does.
    for group in set(re.findall(r"(?m)^define .* (#\d+) .*!kernel_arg_addr_space", code)):
        code = re.sub(rf"(?m)^(attributes {group} = .*) noinline", r"\1", code)
    return re.sub(rf"\bspir_kernel |\bptx_kernel (?!\S+ @{own}\()", "", code)
