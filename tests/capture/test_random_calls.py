"""A random program must not notice the recorder, and the reader must survive damaged records.

RANDOM_CALLS=SEEDS,STEPS makes both runs longer.
"""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_clperf.capture.native import files, hooks, launches, library, program
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.model.launches import Launch

from natively import DEVICES, ROOT, compile_worker, needs_library

pytestmark = needs_library

SEEDS, STEPS = map(int, os.environ.get("RANDOM_CALLS", "1,400").split(","))
DEVICE = next((each for each in DEVICES if each.platform.name not in ("Oclgrind", "rusticl")), None)
# Drivers leak, mismatch new and delete, and synchronise in ways that a sanitizer cannot see.
ASAN = "detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:protect_shadow_gap=0"
ASAN += ":use_sigaltstack=0"  # LLVM sets a signal stack of its own
TSAN = "ignore_interceptors_accesses=1:detect_deadlocks=0:report_mutex_bugs=0:report_thread_leaks=0"


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitized(request, tmp_path_factory):
    """The random program and the recorder."""
    folder, flag = tmp_path_factory.mktemp("sanitized"), f"-fsanitize={request.param}"
    empty = ["cc", flag, "-xc", "-", "-o", folder / "empty"]
    if not (DEVICE and shutil.which("cc")):
        pytest.skip("needs a C compiler and a thread-safe driver")
    if any(
        subprocess.run(each, input=b"int main(void) {}", capture_output=True).returncode
        for each in (empty, [folder / "empty"])
    ):
        pytest.skip("this sanitizer does not work here")
    flags = flag, "-O0", "-fno-sanitize-recover=all"
    variables = os.environ | {"OUTPUT": folder / "_recorder.abi3.so"}
    subprocess.run([ROOT / "scripts/check-c", *flags], env=variables, check=True)
    source = Path(__file__).with_name("random_calls.c")
    subprocess.run(["cc", *flags, "-g", "-pthread", source, "-ldl", "-o", folder / "a"], check=True)
    return str(folder / "a"), folder / "_recorder.abi3.so"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program_sees_no_difference_and_is_counted_as_it_counts(
    sanitized, seed, tmp_path, monkeypatch
):
    executable, recorder = sanitized
    hooks.hook()
    (tmp_path / "only.icd").write_text(hooks.locate(DEVICE.platform.int_ptr)[0])
    monkeypatch.setattr(library, "PATH", recorder)
    monkeypatch.setitem(program.SAMPLE_FROM, DEVICE.platform.name, 1)
    variables = {name: value for name, value in os.environ.items() if name != "OCL_ICD_FILENAMES"}
    variables |= {"ASAN_OPTIONS": ASAN, "TSAN_OPTIONS": TSAN, "OCL_ICD_VENDORS": f"{tmp_path}/"}

    def lines(done):
        assert done.returncode == 0, done.stderr[:6000]
        return done.stdout.splitlines()

    # A reference count that the driver was late to lower goes away with a longer pause.
    for pause in 2_000, 30_000, 300_000:
        command = [executable, *map(str, (seed, STEPS, pause))]
        alone, inside, keeping = (
            lines(subprocess.run(each, env=variables, capture_output=True, text=True))
            for each in (command, [*command, recorder], [*command, recorder, tmp_path])
        )
        run = record_program(command, device=DEVICE, env=variables)
        if alone == inside[:-1] == lines(run.result):
            break
    assert inside[:-1] == alone
    assert lines(run.result) == alone
    assert (
        inside[-1] == keeping[-1] == " ".join(map(str, run.activity.counts.values())) == alone[-1]
    )
    assert (run.incomplete, run.activity.untimed, run.activity.error) == (None, None, None)
    assert run.activity.commands.launches().total() == run.activity.counts["launches"]
    assert any(line.startswith("launch -") for line in alone)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """By name, the files of two real runs. The first kept its launches, and the second sampled."""
    folder, found = tmp_path_factory.mktemp("record"), []
    worker, read = compile_worker(folder / "worker"), files.ProgramRecord

    def copying(records):
        paths = *records.glob("*.log"), *records.glob("*.notes"), *folder.glob("launches-*/*")
        found.append({path.name: path.read_bytes() for path in paths})
        return read(records)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "ProgramRecord", copying)
        patch.setitem(program.SAMPLE_FROM, DEVICE.platform.name, 1)
        if record_program([worker, "5"], device=DEVICE, keep_launches=folder).result.returncode:
            pytest.skip("the system has no OpenCL loader")
        shutil.rmtree(next(folder.glob("launches-*")))
        record_program([worker, "400"], device=DEVICE)
    return found


def read_back(folder, contents):
    for path in folder.iterdir():
        path.unlink()
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    seen = files.ProgramRecord(folder)
    activity = seen.activity()
    kept = launches.read(folder, activity)
    return seen.incomplete(), [*activity.commands], seen.kernels(), kept


def damaged(data, chance):
    """Most of a log is padding, so a place is chosen among the bytes that are in use."""
    used = len(data.rstrip(b"\0"))
    last_records = max(1 << 20, used - 1024), used
    ranges = [(0, 256), last_records] if len(data) > 1 << 20 else [(0, len(data))]
    start, end = chance.choice(ranges)
    at = chance.randrange(start, min(end, start + 64) if len(data) == 1 << 19 else end)
    noise = chance.choice([chance.randbytes(chance.randint(1, 16)), bytes(8), b"\xff" * 8])
    return chance.choice([data[:at], data[:at] + noise + data[at + len(noise) :]])


@pytest.mark.filterwarnings("error")
def test_damaged_files_give_a_reason_or_a_record_and_never_an_exception(records, tmp_path):
    chance, reasons = random.Random(0), set()
    for _ in range(SEEDS * STEPS):
        name = chance.choice(sorted(record := chance.choice(records)))
        reason, *_ = read_back(tmp_path, record | {name: damaged(record[name], chance)})
        reasons.add(reason)
    assert files.DAMAGED in reasons


def test_a_record_that_is_cut_short_or_gone_never_passes_for_another_whole_one(records, tmp_path):
    reason, commands, facts, kept = read_back(tmp_path, record := records[0])
    assert (reason, len(commands), [*facts], len(kept)) == (None, 6, ["bump"], 5), kept
    for name, data in record.items():
        rest = {other: record[other] for other in record.keys() - {name}}
        cuts = 0, 7, 100, len(data) // 3, len(data) // 2 + 70, len(data) - 1
        for contents in rest, *(rest | {name: data[:cut]} for cut in cuts):
            reason, found, found_facts, launched = read_back(tmp_path, contents)
            assert reason or (found, found_facts) == (commands, facts)
            assert launched == kept or not any(isinstance(each, Launch) for each in launched)
