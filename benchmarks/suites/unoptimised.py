"""A plugin that plants a regression in any suite: its kernels are built without optimisation.

The reference kernels are not the suite's. If they slowed too, the machine would seem slower.
"""

import sys

import pyopencl as cl

plain = cl.Program.build


def build(self, options=None, *args, **kwargs):
    if not sys._getframe(1).f_globals["__name__"].startswith("pytest_clperf."):
        words = [options] if isinstance(options, str) else list(options or ())
        options = " ".join([*words, "-cl-opt-disable"])
    return plain(self, options, *args, **kwargs)


cl.Program.build = build
