"""Native libraries, overlap, cold caches, bandwidth and in-kernel clocks, each beside its truth."""

from __future__ import annotations

import tempfile
from pathlib import Path

import common


def main() -> None:
    args = common.arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "truths")
        output = common.run_pytest(folder, "-s", "-rs", f"--cl-device={args.device}")
    rows = [(row["what"], row["figure"]) for row in common.figures(output)]
    common.print_table(["what", args.device], rows)
    print(*(line for line in output.splitlines() if line.startswith("SKIPPED")), sep="\n")


if __name__ == "__main__":
    main()
