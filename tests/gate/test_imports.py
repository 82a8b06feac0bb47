"""What a gate loads before the test modules are imported."""

import subprocess
import sys


def test_a_test_module_can_still_set_the_environment_before_pyopencl_is_loaded():
    code = "import sys, pytest_clperf.gate.gate; assert 'pyopencl' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
