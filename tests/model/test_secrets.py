import shlex

import pytest

from pytest_clperf.model import secrets
from pytest_clperf.model.errors import BuildError
from pytest_clperf.model.secrets import masked, masked_words
from pytest_clperf.model.text import printable

from natively import needs_library


@pytest.fixture(autouse=True)
def _forget(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("app --password=hunter2 --size=3", "app --password=xxxxx --size=3"),
        ("app '--db-password=hunter2 too'", "app --db-password=xxxxx"),
        ("app --api-key hunter2 -n 3", "app --api-key xxxxx -n 3"),
        ("env GITHUB_TOKEN=hunter2 app", "env GITHUB_TOKEN=xxxxx app"),
        ("app https://me:hunter2@host/x", "app https://xxxxx@host/x"),
        ("app 'https://host/?token=hunter2&n=1'", "app 'https://host/?token=xxxxx&n=1'"),
        ("sh -c 'app --secret hunter2 x'", "sh -c 'app --secret xxxxx x'"),
        ("app -H 'Authorization: Bearer hunter2'", "app -H 'Authorization: xxxxx'"),
    ],
)
def test_a_secret_is_masked_in_the_command_and_in_what_it_prints(line, shown):
    words = shlex.split(line)
    assert shlex.join(masked_words(words)) == shown
    secrets.remember(words)
    assert "hunter2" not in masked("cannot log in with hunter2")


def test_ordinary_options_stay():
    words = shlex.split("app --max-tokens=9 --passes=3 --key-bits 8 --no-auth --author=a a@b.c")
    assert masked_words(words) == words


def test_a_value_is_masked_on_every_way_out_and_an_id_stays():
    variables = {"DB_PASS": "s3cr3t-a", "INDEX": "https://me:s3cr3t-b@host", "PWD": "/my/project"}
    secrets.remember(variables=variables)
    text, shown = "s3cr3t-a, s3cr3t-b in /my/project", "xxxxx, xxxxx in /my/project"
    assert printable(text) == str(BuildError(text)) == shown
    record = {"test": text, "comparison": {"causes": (text,)}}
    assert secrets.concealed_record(record) == {"test": text, "comparison": {"causes": (shown,)}}
    assert "3t-a" not in secrets.output_end("s3cr3t-a" + "." * 1996)


def test_a_plain_word_or_size_is_masked_only_in_a_commands_output():
    secrets.remember(["--auth=disabled"])
    assert secrets.concealed_options("-DMAX_TOKEN=4096") == "-DMAX_TOKEN=4096"
    assert printable("test[4096] is disabled") == "test[4096] is disabled"
    assert masked("it is disabled") == "it is xxxxx"


@needs_library
def test_no_secret_is_shown_or_saved_by_a_gate(project):
    project.tests("""
        def test_built(cl_timer, spin):
            source, options = "kernel void k() {}", ["-DLICENSE_KEY=" + "s3cr3t" + "_1"]
            kernel = cl_timer.build(source, options=options).k
            cl_timer.measure(lambda: kernel(cl_timer.queue, (1,), None), rounds=3)

        def test_run(cl_timer):
            cl_timer.run(["sh", "-c", "echo no $TOKEN; exit 3"], env={"TOKEN": "s3cr3t" + "_2"})
    """)
    project.commit()
    flags = "--cl-against=HEAD", "--cl-against-setup=true --token s3cr3t_3", "--cl-processes=1"
    files = "--junitxml=out.xml", "--benchmark-json=out.json", "--cl-report=out.md"
    shown = project.run("-v", *flags, *files).expect(1, "no xxxxx", "true --token xxxxx").raw
    written = "".join(path.read_text("utf-8") for path in project.path.glob("out.*"))
    assert "-DLICENSE_KEY=xxxxx" in written and "s3cr3t_" not in shown + written
