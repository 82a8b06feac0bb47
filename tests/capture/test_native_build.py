"""The C library under the sanitizers, and the plugin without it."""

import graphlib
import os
import shutil
import subprocess
import sys

import pytest

from pytest_clperf.capture.native import library

from natively import ROOT, compile_c, needs_library

WITH_LIBRARY = """
import pathlib, sys
from pytest_clperf.capture.native import library
library.PATH = pathlib.Path(sys.argv[1])
"""


def python(script, *arguments, **options):
    command = [sys.executable, "-c", WITH_LIBRARY + script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    return done.stdout


@needs_library
def test_the_recorders_tests_pass_under_the_sanitizers(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    runtimes = [
        subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    if not all(map(os.path.isabs, runtimes)):
        pytest.skip("needs GCC's sanitizers")
    built = tmp_path / "_recorder.abi3.so"
    flags = "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    subprocess.run(
        [ROOT / "scripts/check-c", *flags], env=os.environ | {"OUTPUT": built}, check=True
    )
    # Drivers leak, mismatch new and delete, and map memory where the sanitizer keeps a gap.
    options = "detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"
    known = tmp_path / "known.txt"  # its compiler copies between ranges that overlap
    known.write_text("interceptor_via_lib:libnvidia-opencl.so\n")
    variables = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": f"{options}:protect_shadow_gap=0:suppressions='{known}'",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    script = "import pytest; sys.exit(pytest.main(['-qsx', *sys.argv[2:]]))"
    names = "counts", "facts", "native", "native_program"
    tests = [f"tests/capture/test_{name}.py" for name in names]
    assert " passed" in python(script, built, *tests, env=os.environ | variables)


@needs_library
def test_starting_a_loader_leaves_children_every_driver(tmp_path):
    like_khronos = """#include <stdlib.h>
        #include <string.h>
        int clGetPlatformIDs(void) { return strtok(getenv("OCL_ICD_FILENAMES"), ":"), -1001; }
        void *clGetExtensionFunctionAddress(void) { return 0; }"""
    loader = compile_c(like_khronos, tmp_path / "libOpenCL.so.9", "-shared", "-fPIC")
    script = """
import ctypes, os
from pytest_clperf.capture.native import hooks
ctypes.CDLL(sys.argv[2])
hooks.hook()
os.system("echo $OCL_ICD_FILENAMES")
"""
    variables = os.environ | {"OCL_ICD_FILENAMES": "first.so:second.so"}
    assert python(script, library.PATH, loader, env=variables) == "first.so:second.so\n"


def test_no_c_files_depend_on_each_other_in_a_circle(tmp_path):
    if not (shutil.which("cc") and shutil.which("nm")):
        pytest.skip("needs a C compiler")
    sources = (ROOT / "pytest_clperf/capture/native/src").glob("*.c")
    subprocess.run(["cc", "-c", *sources], cwd=tmp_path, check=True)
    homes, needs = {}, {}
    for file in tmp_path.glob("*.o"):
        for line in subprocess.check_output(["nm", "-gP", file], text=True).splitlines():
            symbol, kind, *_ = line.split()
            if kind == "U":
                needs.setdefault(file.stem, []).append(symbol)
            else:
                homes[symbol] = file.stem
    uses = {file: {homes[s] for s in symbols if s in homes} for file, symbols in needs.items()}
    assert "objects" in uses["commands"]
    graphlib.TopologicalSorter(uses).prepare()  # it raises an error that names a circle


@pytest.mark.parametrize(("content", "reason"), [(None, "C compiler"), (b"no", "cannot be loaded")])
def test_without_the_library_there_is_a_reason(tmp_path, content, reason):
    path = tmp_path / "recorder.so"
    if content:
        path.write_bytes(content)
    script = """
import pyopencl as cl
from pytest_clperf.capture import native
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.opencl.devices import discover
native.prepare()
device, *_ = discover()
print(native.obstacle(cl.CommandQueue(cl.Context([device]))))
print(native.install_everywhere())
try:
    record_program(["true"], device=device)
except native.hooks.MeasurementError as error:
    print(error)
"""
    assert python(script, path).count(reason if sys.platform == "linux" else "Linux") == 3
