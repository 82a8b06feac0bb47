"""One suite on two drivers, and on two releases of pyopencl, each by one command.

micromamba create -p pocl7 -c conda-forge pocl-cpu
python -m venv old && old/bin/pip install pyopencl==2025.1 mako .
python benchmarks/upgrades.py --vendors pocl7/etc/OpenCL/vendors --python old/bin/python
"""

from __future__ import annotations

import re
import tempfile
import time
from pathlib import Path

import common


def compare(device: str, flag: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = common.project(Path(scratch), "arrays"), time.monotonic()
        flags = f"--cl-device={device}", "--cl-against=.", flag, "--junitxml=junit.xml"
        output = " ".join(common.run_pytest(folder, *flags, check=False).split())
        tests = common.verdicts(folder / "junit.xml")
    print(f"{flag}, in {time.monotonic() - began:.0f} s")
    print(*re.findall(r"from the other side to this one: .*?(?= \(test)|no version of", output))
    rows = [
        [test["test"], test["verdict"], test.get("metric", "")]
        + [f"{float(test[key]):+.0%}" if key in test else "" for key in ("change", "low", "high")]
        for test in tests
    ]
    common.print_table(["test", "this side is", "metric", "change", "from", "to"], rows)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--vendors", type=Path, help="the folder of the other driver's .icd file")
    parser.add_argument("--python", type=Path, help="a Python with another release of pyopencl")
    args = parser.parse_args()
    if args.vendors:
        compare(args.device, f"--cl-against-env=OCL_ICD_VENDORS={args.vendors.absolute()}/")
    if args.python:
        compare(args.device, f"--cl-against-python={args.python.absolute()}")


if __name__ == "__main__":
    main()
