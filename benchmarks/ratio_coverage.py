"""How often the 99% interval of `cl_timer.compare()` holds the true ratio."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

import common

ROUNDS = (3, 5, 15, 60, None)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "ratios", rounds=ROUNDS, trials=args.trials)
        found = common.figures(common.run_pytest(folder, "-s", f"--cl-device={args.device}"))
    rows = []
    for rounds in ROUNDS:
        intervals = [(each["low"], each["high"]) for each in found if each["rounds"] == rounds]
        held = sum(low <= 1 <= high for low, high in intervals)
        width = statistics.median(high / low - 1 for low, high in intervals)
        rows.append([rounds or "adaptive", f"{held} of {len(intervals)}", f"{width:.1%}"])
    common.print_table(["rounds", "hold the truth", "median width"], rows)


if __name__ == "__main__":
    main()
