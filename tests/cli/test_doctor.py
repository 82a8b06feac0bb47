import contextlib
import os
import shutil
import sys
from importlib import metadata

from pytest_clperf.cli import doctor, main
from pytest_clperf.opencl import lock


def test_a_sound_device_is_examined_in_full(project):
    found = project.clperf("doctor", "--device", project.slug)
    found.expect(0, "builds, links and runs", "agree with the wall clock", "launch floor")
    found.expect(0, "tick", "between processes", "against a saved run", "clang", "ptxas")


def test_a_held_lock_is_named_and_waited_for(monkeypatch, tmp_path, capsys):
    info = dict.fromkeys(("name", "platform", "driver", "key", "slug"), "x") | {"kind": "cpu"}
    facts = {"devices": [{"info": info, "places": [(0, 0)]}], "hardware": {"x": "cpu"}}
    monkeypatch.setenv("CLPERF_LOCK_DIR", str(tmp_path))
    monkeypatch.delenv(lock.HELD, raising=False)
    monkeypatch.setattr(lock, "_PATIENCE", 0)
    monkeypatch.setattr(doctor, "_examine", lambda what: (facts, None))
    monkeypatch.setattr(doctor, "_findings", lambda info: [("ok", "build", "examined")])
    with contextlib.ExitStack() as other:
        assert lock.try_lock(lock.lock_path("cpu"), other)
        monkeypatch.setattr(lock.time, "sleep", lambda seconds: other.close())
        assert main(["doctor"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.index("lock waiting for another process") < said.index("examined")


def test_a_runtime_that_aborts_is_survived(pocl, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'POCL_CACHE_DIR' in os.environ:\n"
        "    import pyopencl\n"
        "    pyopencl.Program.build = lambda *a, **k: os.abort()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    pocl.clperf("doctor", "--device", pocl.slug).expect(1, "killed the process", "install a linker")


def test_nothing_is_imported_from_the_current_folder(project):
    for name in ("pytest_clperf", "json", "linecache"):
        (project.path / f"{name}.py").write_text("raise SystemExit('imported')")
    command = shutil.which("clperf", path=f"{sys.prefix}/bin") or "clperf"
    project.command(command, "doctor", "--device", "no-such-device").expect(4, project.slug)


def test_the_version_is_printed(project):
    project.clperf("--version").expect(0, f"clperf {metadata.version('pytest-clperf')}")


def test_every_option_is_explained(project):
    assert shutil.which("clperf", path=os.pathsep.join([sys.prefix + "/bin", *os.get_exec_path()]))
    project.clperf("--help").expect(0, "devices", "doctor", "diff", "history")
    project.clperf("diff").expect(4, "OLD")
    project.run("--help").expect(0, "--cl-against-budget=TIME The most that", "cl_max_regression")
