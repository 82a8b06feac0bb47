"""clperf.toml."""

import argparse
import re

import pytest

from pytest_clperf.cli import ctest, run
from pytest_clperf.config.flags import FLAGS
from pytest_clperf.model.errors import SettingError
from pytest_clperf.session.options import Options

from natively import compile_worker, needs_library

PROGRAMS = """
rounds = 5
[[program]]
name = "small"
command = ["build/solver", "--size", 8]
max-regression = "5%"
max_counts = { builds = 1 }
rounds = 2
[[program]]
command = "build/solver 'a b'"
cwd = "data"
"""


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """From a folder below the file's."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")

    def parse(text, *flags, command=run, after=()):
        (tmp_path / "clperf.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        command.add_arguments(parser := argparse.ArgumentParser())
        args = parser.parse_args(flags, argparse.Namespace(after_dashes=after))
        if command is ctest:
            return args, ctest.suite_of(args)
        with run.programs_of(args) as suite:
            return args, suite

    return parse


def test_a_flag_beats_a_program_which_beats_the_top_of_the_file(parse, tmp_path):
    small, other = parse(PROGRAMS)[1].programs
    assert (small.command, other.name) == (["build/solver", "--size", "8"], "build/solver 'a b'")
    assert (small.keywords["rounds"], small.keywords["max_regression"]) == (2, "5%")
    assert other.keywords == {"rounds": 5, "cwd": str(tmp_path / "data")}
    (small,) = parse(PROGRAMS, "--name=small", "--rounds=3", "--cl-max-regression=9%")[1].programs
    assert small.keywords == {"rounds": 3, "max_counts": {"builds": 1}, "cwd": str(tmp_path)}


def test_keys_mean_what_their_flags_do(parse, tmp_path):
    def options(*flags):
        args, suite = parse(keys + PROGRAMS, *flags)
        assert (args.junitxml, args.quiet) == (str(tmp_path / "junit.xml"), True)
        assert args.benchmark_storage == str(tmp_path / ".benchmarks")
        return Options(suite.given, tmp_path / "below", lambda: "last")

    keys = """
        against = "origin/main..."
        against-setup = "make"
        against-env = { A = "1" }
        max-regression = { device_time = "5%", builds = "0%" }
        device = "gpu"
        report = ["out.md"]
        processes = 2
        proof = false
        strict = true
        junitxml = "junit.xml"
        quiet = true
    """
    found = options("--cl-device=cpu")
    assert (found.against, found.against_setup) == ("origin/main...", "make")
    assert (found.against_env, found.selectors) == ({"A": "1"}, ("cpu",))
    assert (found.processes, found.proof, found.strict) == (2, False, True)
    assert found.ini.values == {"max_regression": {"device_time": 0.05, "builds": 0}}
    assert found.reports == [tmp_path / "out.md"]
    assert options("--cl-baseline=last").against is None
    keys = keys.replace('against = "origin/main..."', "")
    assert not options().compares


@pytest.mark.parametrize("name", [name for name in FLAGS if name != "auto"])
def test_every_flag_is_a_key(parse, name):
    value = '"none"' if FLAGS[name].metavar else "true"
    text = f"{name.replace('_', '-')} = {value}\n" + "against = 'x'\n" * (name != "against")
    given = parse(text + PROGRAMS)[1].given
    assert given.flags[name] or given.ini[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('againts-setup = "make"', "unknown key 'againts-setup'. Did you mean 'against-setup'?"),
        ('cl-device = "cpu"', "Did you mean 'device'?"),
        ('[[programs]]\ncommand = "a"', "Did you mean 'program'?"),
        ('[[program]]\ncomand = "a"', "number 1: unknown key 'comand'. Did you mean 'command'?"),
        ('[[program]]\ncommand = "a"\ndevice = "cpu"', "Move it above the first [[program]]"),
        ('[program]\ncommand = "a"', "two pairs of brackets"),
        ('[[program]]\nname = "a"', "has no command"),
        ('[[program]]\ncommand = "a"\n[[program]]\ncommand = "a"', "two programs are called 'a'"),
        ('[[program]]\ncommand = "a"\nrounds = 0', "rounds: 0 is not"),
        ('max-regression = "fast"', "clperf.toml: max-regression: 'fast'"),
        ('strict = "no"', "strict: 'no'"),
        ("against = main", "line 1"),
        ("", "give the program after --"),
    ],
)
def test_a_mistake_is_named(parse, text, message):
    with pytest.raises(SettingError, match=re.escape(message)):
        parse(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(parse, encoding):
    assert parse(PROGRAMS.replace("\n", "\r\n").encode(encoding))[1] == parse(PROGRAMS)[1]


def test_what_ctest_is_asked_for(parse, tmp_path):
    text = 'build-dir = "out"\nctest-args = "-L gpu -C Debug --timeout 9"'
    suite = parse(text, command=ctest)[1]
    assert (suite.build, suite.selection) == (str(tmp_path / "out"), ["-L", "gpu"])
    assert (suite.configuration, suite.timeout) == ("Debug", 9)
    suite = parse(text, "b", "--cl-timeout=60s", command=ctest, after=["-R", "x"])[1]
    assert (suite.build, suite.selection) == (str(tmp_path / "below/b"), ["-R", "x"])
    assert (suite.configuration, suite.timeout) == ("Debug", 60)
    with pytest.raises(SettingError, match="--preset cannot be used"):
        parse("", command=ctest, after=["--preset=ci"])


@needs_library
def test_one_word_runs_every_program(project):
    compile_worker(project.path / "worker")
    project.write(
        "clperf.toml",
        """
        rounds = 1
        [[program]]
        name = "told"
        command = ["sh", "-c", "rm token && ./worker $N"]
        env = { N = 3 }
        setup = "touch token"
        max-launches = 2
        [[program]]
        command = ["./worker", "1"]
        """,
    )
    project.clperf("run").expect(1, "told", "./worker 1", "failed: 1 broken limit, 1 measured")
