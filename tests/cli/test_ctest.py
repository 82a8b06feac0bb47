"""`clperf ctest`, with CTest itself as the judge of each outcome."""

import re
import shutil
import xml.etree.ElementTree as ET

import pytest

from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.programs import ctest_resources
from pytest_clperf.programs.ctest_listing import ListedTest, default_timeout, list_tests, matches

from natively import compile_worker, needs_library

pytestmark = pytest.mark.skipif(not shutil.which("ctest"), reason="needs CMake")
HEAD = """
cmake_minimum_required(VERSION 3.22)
project(p NONE)
enable_testing()
function(t name script)
  add_test(NAME "${name}" COMMAND sh -c "${script}")
  set_tests_properties("${name}" PROPERTIES LABELS all ${ARGN})
endfunction()
"""
PROPERTIES = r"""
t(plain "WORK")
t(failing "WORK && echo last words && exit 3")
t(will_fail "WORK && exit 3" WILL_FAIL ON)
t(will_not_fail "true" WILL_FAIL ON)
t(skipped "exit 77" SKIP_RETURN_CODE 77)
t(skipped_by_text "echo '[  SKIPPED ]'" SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
t(disabled "false" DISABLED ON)
t(passes_by_text "echo fine >&2 && exit 1" PASS_REGULAR_EXPRESSION "fi+ne")
t(lacks_text "true" PASS_REGULAR_EXPRESSION "fine")
t(fails_by_text "echo ERROR" FAIL_REGULAR_EXPRESSION "^ERR")
t(late "exec sleep 30" TIMEOUT 0.2 WILL_FAIL ON)
t(lacks_a_file "true" REQUIRED_FILES absent)
t(placed "test $A = 1:2 -a -f CMakeLists.txt" ENVIRONMENT A=1 WORKING_DIRECTORY ..
  ENVIRONMENT_MODIFICATION A=path_list_append:2)
t(reads "test -f written" DEPENDS writes)
t(writes "touch written")
t(only_once "WORK && mkdir once")
t(unseen "env -i WORK")
t(consumes "WORK && rm data/rows" FIXTURES_REQUIRED Data DEPENDS fills)
t(fills "touch data/rows" FIXTURES_REQUIRED Data)
t(makes "mkdir data" FIXTURES_SETUP Data)
t(removes "rm -r data" FIXTURES_CLEANUP Data)
t(broken "false" FIXTURES_SETUP Broken)
t(needs_broken "true" FIXTURES_REQUIRED Broken)
t(in_order "echo one >&2 && echo two" PASS_REGULAR_EXPRESSION "one.two")
t(open_line "printf 'one\\r\\ntwo'" PASS_REGULAR_EXPRESSION "^one\ntwo\n$")
t(waits "echo ready && sleep 2.5" TIMEOUT 2 TIMEOUT_AFTER_MATCH "60\;ready")
set(CTEST_RESOURCE_SPEC_FILE ${CMAKE_SOURCE_DIR}/gpus.json)
file(WRITE ${CTEST_RESOURCE_SPEC_FILE}
  [[{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "a", "slots": 2}]}]}]])
t(has_gpus "test $CTEST_RESOURCE_GROUP_1_GPUS = id:a,slots:1" RESOURCE_GROUPS 2,gpus:1)
t(lacks_gpus "true" RESOURCE_GROUPS gpus:3)
add_test(NAME unbuilt COMMAND no-such-program)
add_test(NAME in_release COMMAND true CONFIGURATIONS Release)
add_test(NAME in_debug COMMAND false CONFIGURATIONS Debug)
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    return compile_worker(tmp_path_factory.mktemp("ctest") / "worker")


@needs_library
def test_each_test_has_the_outcome_that_ctest_gives_it(project, worker):
    project.write("CMakeLists.txt", HEAD + re.sub(r"WORK\b", f"{worker} 2 cpu", PROPERTIES))
    for build in ("theirs", "ours"):
        project.command("cmake", "-B", build).expect(0)
    project.command("ctest", "--test-dir", "theirs", "-C", "Release", "--output-junit", "all.xml")
    failed = (project.path / "theirs/Testing/Temporary/LastTestsFailed.log").read_text().split()
    expected = {
        case.get("name"): "passed" if case.get("status") == "run" else "skipped"
        for case in ET.parse(project.path / "theirs/all.xml").iter("testcase")
    } | {line.partition(":")[2]: "failure" for line in failed}

    flags = "--rounds=1", "--junitxml=junit.xml", "--benchmark-json=run.json", "--cl-processes=1"
    shown = project.clperf("ctest", *flags, "ours", "--", "-C", "Release")

    found = {
        case.get("name").partition("[")[0]: case[1].tag if case[1:] else "passed"
        for case in project.junit()
    }
    assert found == expected and len(found) == 30
    assert {*project.saved(project.path / "run.json")} == {"plain", "will_fail", "consumes"}
    shown.expect(1, "last words", "its fixture broken exited", "when it was run again, it exited")
    assert not (project.path / "ours/data").exists()


@needs_library
def test_added_renamed_and_gone_tests(project, worker):
    def declare(**launches):
        tests = (
            f't({name} "./worker {n} cpu" WORKING_DIRECTORY ..)' for name, n in launches.items()
        )
        project.write("CMakeLists.txt", HEAD + "\n".join([*tests, "t(idle true)"]))

    shutil.copy(worker, project.path / "worker")
    declare(old_name=1, removed=2)
    project.commit()
    declare(new_name=1, added=3)
    against = "--cl-against=HEAD", "--cl-against-setup=cmake -B build", "--rounds=1"
    gate = "ctest", *against, "--cl-max-regression=launches=0%", "--junitxml=junit.xml"
    shown = project.clperf(*gate).expect(0, "OpenCL?): removed")
    assert project.verdicts() == {"new_name": "ok", "added": "new"}
    assert "OpenCL?): removed, " not in shown.text
    project.clperf(*gate, "--", "-R", "added|removed").expect(0, "passed: 1 new", "): removed")


@pytest.mark.parametrize(
    ("pattern", "text", "is_found"),
    [
        (r"a\d", "ad", True),
        (r"a\d", "a1", False),
        ("a{2}", "a{2}", True),
        ("a.b", "a\nb", True),
        ("a$", "a\n", False),
        (r"[\w]", "\\", True),
        ("[^]$]", "]$", False),
        ("(", "(", False),
    ],
)
def test_patterns_are_cmakes(pattern, text, is_found):
    assert matches(pattern, text) is is_found


def test_a_timeout_of_zero_is_none_and_the_project_may_set_the_default(tmp_path):
    assert ListedTest("t", [], {"TIMEOUT": 0.0}).timeout(5) > 1e6
    assert ListedTest("t", [], {}).timeout(default_timeout(tmp_path)) == 1500
    (tmp_path / "DartConfiguration.tcl").write_text("Site: here\nTimeOut: 4000\n")
    assert default_timeout(tmp_path) == 4000


def test_resources_are_found_wherever_they_fit(tmp_path):
    def given(*slots):
        groups = [{"requirements": [{".type": "gpus", "slots": count}]} for count in slots]
        found = ctest_resources.variables(groups, file)
        return [found[f"CTEST_RESOURCE_GROUP_{number}_GPUS"] for number in range(len(slots))]

    file = tmp_path / "gpus.json"
    file.write_text('{"local": [{"gpus": [{"id": "0", "slots": 4}, {"id": "1", "slots": 3}]}]}')
    assert given(1) == ["id:0,slots:1"]
    assert given(2, 3, 2) == ["id:0,slots:2", "id:1,slots:3", "id:0,slots:2"]
    file.write_text("[]")
    with pytest.raises(MeasurementError, match="not in CTest's format"):
        given(1)


def test_a_resource_file_that_a_test_in_a_subfolder_writes(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text('subdirs("none")\nsubdirs("gpu")\n')
    assert ctest_resources.declared_file(tmp_path) is None
    (tmp_path / "gpu").mkdir()
    declared = 'set_tests_properties(find PROPERTIES GENERATED_RESOURCE_SPEC_FILE "gpus.json")'
    (tmp_path / "gpu/CTestTestfile.cmake").write_text(declared)
    assert ctest_resources.declared_file(tmp_path) == tmp_path / "gpu/gpus.json"


def test_changes_to_the_environment():
    changes = "A=set:x B=unset: C=string_prepend:x D=cmake_list_append:x E=set:x E=reset:"
    properties = {"ENVIRONMENT": ["E=a=b"], "ENVIRONMENT_MODIFICATION": changes.split()}
    found = ListedTest("t", ["true"], properties).environment({"B": "1", "C": "2", "E": "3"})
    assert found == {"A": "x", "C": "x2", "D": "x", "E": "a=b"}


def test_a_listing_keeps_namesakes_apart_and_says_what_is_wrong(tmp_path):
    with pytest.raises(SettingError, match="no build folder"):
        list_tests(tmp_path / "absent", [])
    listing = tmp_path / "CTestTestfile.cmake"
    listing.write_text('message(STATUS "{noise}")\nadd_test(a true)\nadd_test(a false)')
    assert [*list_tests(tmp_path, [])] == ["a", "a (2)"]
    listing.write_text('message(FATAL_ERROR "discovery failed")')
    with pytest.raises(SettingError, match="discovery failed"):
        list_tests(tmp_path, [])
