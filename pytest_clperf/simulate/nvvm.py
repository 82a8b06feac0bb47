"""nvvm.py LIBNVVM LIBDEVICE OPTION...: turn the LLVM IR on the standard input into PTX.

It is a program of its own, so that a compiler which crashes or hangs takes nothing else with it.
"""

import ctypes
import sys


def main(library: str, libdevice: str, *options: str) -> int:
    nvvm, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
    nvvm.nvvmCreateProgram(ctypes.byref(program))
    code = sys.stdin.buffer.read()
    nvvm.nvvmAddModuleToProgram(program, code, ctypes.c_size_t(len(code)), b"program")
    with open(libdevice, "rb") as file:  # noqa: PTH123 - pathlib takes longer to import than this runs
        maths = file.read()
    nvvm.nvvmLazyAddModuleToProgram(program, maths, ctypes.c_size_t(len(maths)), b"libdevice")
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status: int = nvvm.nvvmCompileProgram(program, len(options), words)
    what = "ProgramLog" if status else "CompiledResult"
    getattr(nvvm, f"nvvmGet{what}Size")(program, ctypes.byref(size))
    getattr(nvvm, f"nvvmGet{what}")(program, text := ctypes.create_string_buffer(size.value))
    (sys.stderr if status else sys.stdout).buffer.write(text.value)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
