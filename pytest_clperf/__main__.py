"""`python -m pytest_clperf` is the `clperf` command."""

import sys

# `python -m` puts the current folder first, where a user's random.py would shadow Python's.
del sys.path[: not getattr(sys.flags, "safe_path", sys.flags.isolated)]

from pytest_clperf.cli import main  # noqa: E402

sys.exit(main())
