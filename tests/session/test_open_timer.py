"""The timer without pytest."""

import sys

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf import LimitError, SettingError, open_timer

from harness import SPIN

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")]


@pytest.fixture
def timed():
    with open_timer() as timer:
        kernel = timer.build(SPIN).spin
        out = cl.Buffer(timer.context, cl.mem_flags.READ_WRITE, 4)
        yield lambda **options: timer.measure(
            lambda: kernel(timer.queue, (1,), (1,), out, np.int32(1000)), rounds=3, **options
        )


def test_a_timing_prints_its_rows_and_a_name_may_be_used_again(timed):
    timed(name="a")
    rows = [line.split() for line in str(timed(name="a", max_launches=1)).splitlines()]
    assert (rows[1][0], rows[1][-1]) == ("call#a", "held")
    assert ["spin", "1"] in [row[:2] for row in rows]


def test_a_broken_limit_raises_at_once_and_an_unchecked_one_warns(timed):
    with pytest.raises(LimitError, match="over the limit max_host_time"):
        timed(max_host_time="1ns")
    with pytest.warns(UserWarning, match="max_regression was not checked"):
        timed(max_regression="5%")


@pytest.mark.parametrize(("device", "words"), [("no such", "matches no device"), (3, "got int")])
def test_a_wrong_device_is_refused(device, words):
    with pytest.raises(SettingError, match=words), open_timer(device):
        pass


def test_neither_a_script_nor_the_command_imports_pytest_or_the_current_folder(project):
    project.write("statistics.py", "raise SystemExit('imported from the current folder')")
    project.clperf("run", "--help").expect(0, "--cl-against")
    script = (
        "import sys; del sys.path[0]; from pytest_clperf import open_timer\n"
        "import pytest_clperf.cli.run, pytest_clperf.programs.running\n"
        "with open_timer() as timer: assert timer.floor and 'pytest' not in sys.modules"
    )
    project.command(sys.executable, "-c", script).expect(0)
