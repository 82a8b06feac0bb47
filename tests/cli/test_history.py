"""`clperf history`, from its arguments to what it prints."""

import argparse
import io
import os
import subprocess
import sys

import made_up
import pytest

from pytest_clperf.cli import history
from pytest_clperf.model.errors import SettingError, StoreError


@pytest.fixture
def clperf_history(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        parser = argparse.ArgumentParser()
        history.add_arguments(parser)
        assert history.run(parser.parse_args(arguments, argparse.Namespace(storage=tmp_path))) == 0
        return capsys.readouterr()

    return run


def save_series(storage, levels, test="test_k"):
    for number, value in enumerate(made_up.noisy(levels, 0.015, seed=1, busy=0.05), 1):
        made_up.save(storage, number, [made_up.record(test, value * 1e-4)])


def commits_in(text):
    return [number for number in range(1, 61) if made_up.commit_id(number)[:7] in text]


def test_a_planted_step_is_named_by_its_commit(tmp_path, clperf_history):
    save_series(tmp_path, [1.0] * 36 + [1.08] * 24)
    printed = clperf_history("--html", str(tmp_path / "history.html")).out
    assert commits_in(printed) == [36, 37]
    assert f"first bad {made_up.commit_id(37)[:10]}" in (tmp_path / "history.html").read_text(
        "utf-8"
    )


def test_without_a_step_no_commit_is_named(tmp_path, clperf_history):
    save_series(tmp_path, [1.0] * 60)
    printed = clperf_history().out
    assert commits_in(printed) == []
    assert "1 steady" in printed


def test_creep_is_shown(tmp_path, clperf_history):
    save_series(tmp_path, [1.02 ** (run // 5) for run in range(55)])
    assert "creep: changes add up to +2" in clperf_history().out


def test_lines_fit_and_hold_no_control_character(tmp_path, clperf_history):
    save_series(tmp_path, [1.0] * 6 + [2.0] * 6, made_up.HOSTILE * 3)
    lines = clperf_history().out.split("\n")
    assert all(line.isprintable() for line in lines)
    (command,) = (line for line in lines if len(line) > 80)  # it must be copied whole
    assert command.split()[:2] == ["clperf", "bisect"]


def test_an_ascii_terminal_gets_ascii(tmp_path, clperf_history, monkeypatch):
    made_up.save(tmp_path, 1, [made_up.record("test_é")])
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        clperf_history()
    assert b"100 us" in terminal.buffer.getvalue()


def test_a_damaged_file_is_named_and_passed_over(tmp_path, clperf_history):
    made_up.save(tmp_path, 1, [made_up.record()])
    made_up.save(tmp_path, 2, []).write_text('{"benchmarks": [')
    printed = clperf_history()
    assert "0002_run.json is cut short" in printed.err
    assert "1 run" in printed.out


def test_a_storage_of_damaged_files_is_not_called_empty(tmp_path, clperf_history):
    made_up.save(tmp_path, 1, []).write_text("")
    with pytest.raises(StoreError, match=r"no run in .* can be read"):
        clperf_history()


def test_filters(tmp_path, clperf_history):
    devices = made_up.GPU, made_up.CPU
    made_up.save(tmp_path, 1, [made_up.record(t, device=d) for t in ("a_x", "b") for d in devices])
    lines = clperf_history("-k", "A_X", "--device", "cpu").out.splitlines()
    assert lines[0] == "1 measurement in 1 run on main: 1 too few runs"
    assert lines[2:4] == ["Acme C8 (Acme OpenCL)", "  a_x"]
    with pytest.raises(StoreError, match="matches -k 'other'"):
        clperf_history("-k", "other")


def test_an_empty_storage_says_how_to_fill_it(clperf_history):
    with pytest.raises(StoreError, match="--benchmark-autosave"):
        clperf_history()


def test_a_report_must_be_html(tmp_path, clperf_history):
    with pytest.raises(SettingError, match=r"must end in \.html"):
        clperf_history("--report", str(tmp_path / "history.csv"))


def test_the_missing_extra_is_named(clperf_history, monkeypatch):
    monkeypatch.setitem(sys.modules, "ruptures", None)
    with pytest.raises(SettingError, match=r"pytest-clperf\[history\]"):
        clperf_history()


def test_a_count_is_followed_exactly_and_an_unknown_metric_lists_the_others(
    tmp_path, clperf_history
):
    for number, waits in enumerate((0, 0, 1), 1):
        made_up.save(tmp_path, number, [made_up.record(counts={"waits": waits})])
    printed = clperf_history("--metric", "waits").out
    assert ("1 slower" in printed, "0 to 1" in printed, commits_in(printed)) == (True, True, [2, 3])
    with pytest.raises(SettingError, match=r"no measurement has 'wait'.*device_time.*waits"):
        clperf_history("--metric", "wait")


def test_a_reader_that_has_left_causes_no_traceback(tmp_path):
    made_up.save(tmp_path, 1, [made_up.record()])
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pytest_clperf", "history", "--storage", tmp_path]
    with os.fdopen(writer) as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, cwd=tmp_path)
    assert (done.returncode in (0, 141), done.stderr) == (True, b"")
