"""`python -m pytest_clperf` is the `clperf` command."""

import sys

from pytest_clperf.cli import main

sys.exit(main())
