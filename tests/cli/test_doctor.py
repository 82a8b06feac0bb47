import os
import shutil
import sys


def test_a_sound_device_is_examined_in_full(project):
    found = project.clperf("doctor", "--device", project.slug)
    found.expect(0, "builds, links and runs", "agree with the wall clock", "launch floor")
    found.expect(0, "tick", "between processes", "against a saved run")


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


def test_every_option_is_explained(project):
    assert shutil.which("clperf", path=os.pathsep.join([sys.prefix + "/bin", *os.get_exec_path()]))
    project.clperf("--help").expect(0, "devices", "doctor", "diff", "history")
    project.clperf("diff").expect(4, "OLD")
    project.run("--help").expect(0, "--cl-against-budget=TIME The most that", "cl_max_regression")
