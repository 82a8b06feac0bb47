"""Gate a real CMake project, Boost.Compute, with `clperf ctest`.

    apt-get source boost1.74 && apt-get install libboost-test1.74-dev ninja-build clang-15
    python benchmarks/cmake_project.py boost1.74-*/libs/compute WORK_FOLDER

The project is copied into a git repository in the work folder. To shorten the build, only the
tests with the shortest sources are kept, and they share a precompiled header.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

TESTS = 68
PLANTED = ("algorithm.reverse", "algorithm.lexicographical_compare")
BUILD = (
    "cmake -B build -G Ninja -Wno-dev -DBOOST_COMPUTE_BUILD_TESTS=ON -DCMAKE_CXX_FLAGS=-w "
    "-DCMAKE_CXX_COMPILER=clang++-15 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=gold "
    "&& cmake --build build -j1"
)
PRECOMPILED = """
file(CONFIGURE OUTPUT common.cpp CONTENT "")
add_library(common OBJECT ${CMAKE_CURRENT_BINARY_DIR}/common.cpp)
target_precompile_headers(common PRIVATE <boost/compute/core.hpp> <boost/compute/lambda.hpp>
  <boost/compute/container/vector.hpp> <boost/test/unit_test.hpp>)
target_compile_definitions(common PRIVATE BOOST_TEST_MAIN)
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM targets common)
foreach(target ${targets})
  target_precompile_headers(${target} REUSE_FROM common)
  target_compile_definitions(${target} PRIVATE BOOST_TEST_MAIN)
endforeach()
"""


def make_repository(source, root):
    shutil.copytree(source, root, ignore=shutil.ignore_patterns("doc", "example", "perf"))
    listing = root / "test" / "CMakeLists.txt"
    text, entry = listing.read_text(), re.compile(r'^add_compute_test\("(.*?)" (.*?)\)\n', re.M)
    sizes = {name: (root / "test" / file).stat().st_size for name, file in entry.findall(text)}
    kept = {*sorted(sizes, key=sizes.get)[:TESTS], *PLANTED}
    listing.write_text(entry.sub(lambda m: m[0] * (m[1] in kept), text) + PRECOMPILED)
    (root / ".gitignore").write_text("/build\n")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Import"]):
        who = "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"
        subprocess.run(["git", *who, *words], cwd=root, check=True)


def plant(root):
    """A kernel that does needless work, and a program that is built at every call."""
    algorithms = root / "include" / "boost" / "compute" / "algorithm"
    for file, old, new in (
        ("reverse.hpp", r"\*this <<", r'\g<0> "for (volatile int k = 0; k < 2000000; k++);" <<'),
        ("lexicographical_compare.hpp", r"program \w+ = cache->", r"cache->clear(); \g<0>"),
    ):
        text, count = re.subn(old, new, (algorithms / file).read_text(), count=1)
        assert count == 1, f"{file} has changed"
        (algorithms / file).write_text(text)


def outcomes(junit):
    return {
        case.get("name").partition("[")[0]: case.find("failure") is None
        for case in ET.parse(junit).iter("testcase")
    }


def failed(outcomes):
    return [test for test, passed in outcomes.items() if not passed]


def gate(root, name, *more):
    """Returns the seconds that building the other side took."""
    times = root.parent / "times"
    stamp = f"date +%s.%N >> {shlex.quote(str(times))}"
    flags = [f"--cl-against-setup={stamp} && {BUILD} && {stamp}", "--cl-against=HEAD"]
    flags += [f"--junitxml={root.parent / name}.xml", "--cl-device=cpu", "build", *more]
    began = time.monotonic()
    with (root.parent / f"{name}.txt").open("w") as log:
        command = [sys.executable, "-m", "pytest_clperf", "ctest", *flags]
        subprocess.run(command, cwd=root, stdout=log, stderr=log, check=False)
    *_, start, end = map(float, times.read_text().split())
    print(f"{name}: {time.monotonic() - began:.0f} s, of which {end - start:.1f} s built HEAD")
    verdicts = {
        case.get("name").partition("[")[0]: each.get("value")
        for case in ET.parse(root.parent / f"{name}.xml").iter("testcase")
        for each in case.iter("property")
        if each.get("name") == "clperf_verdict"
    }
    print(f"  {dict(Counter(verdicts.values()))}")
    print(f"  slower: {[test for test in verdicts if verdicts[test] == 'slower']}", flush=True)
    return end - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="Boost's libs/compute")
    parser.add_argument("work", type=Path, help="a folder for the copy, its builds and the logs")
    args = parser.parse_args()
    work = args.work.resolve()
    os.environ["CLPERF_CHECKOUT_DIR"] = str(work / "checkouts")
    shutil.rmtree(work / "checkouts", ignore_errors=True)
    if not (root := work / "project").exists():
        make_repository(args.source, root)
    subprocess.run(["git", "checkout", "-q", "."], cwd=root, check=True)
    subprocess.run(BUILD, shell=True, cwd=root, check=True, capture_output=True)
    plain = ["ctest", "-Q", "--test-dir", "build", "--output-junit", work / "ctest.xml"]
    for driver_cache in ("as it was", "filled"):
        subprocess.run(plain, cwd=root, check=False)
        theirs = outcomes(work / "ctest.xml")
        print(f"with the driver's cache {driver_cache}, ctest fails {failed(theirs)}", flush=True)

    first = gate(root, "unchanged")
    ours = outcomes(work / "unchanged.xml")
    assert ours.keys() == theirs.keys()
    print(f"  of {len(ours)} tests, clperf ctest fails {failed(ours)}")
    plant(root)
    second = gate(root, "planted")
    print(f"  planted in: {PLANTED}, and in the tests that use those algorithms")
    print(f"the second gate spent {second / first:.2%} of the first one's time on building HEAD")


if __name__ == "__main__":
    main()
