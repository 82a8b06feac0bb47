"""The simulator's verdicts and costs, beside a GPU's times."""

import argparse
import difflib
import json
import math
import pickle
import re
from collections import Counter
from pathlib import Path

import cases
import numpy as np
import sets

from pytest_clperf.judge.blame import find_causes
from pytest_clperf.judge.simulated import compare
from pytest_clperf.simulate.kernels import simulate
from pytest_clperf.simulate.targets import find_target

LIMIT = 0.1
SLOWER, HARMLESS = 1.2, 1.05  # on the GPU. What lies between the two is neither


def right_lines(change):
    """Those that were edited or use a name that an edit set. Any, if only the launch changed."""
    old, new = (side.source.split("\n") for side in change[:2])
    steps = difflib.SequenceMatcher(None, old, new, False).get_opcodes()
    edited = {k for step, _, _, a, b in steps if step != "equal" for k in range(a, b)}
    if not any("{" in new[k] or ";" in new[k] or "(" in new[k] for k in edited):
        return range(1, len(new) + 1)
    assigned = re.findall(r"(\w+)(?:\[[^=]*\])? ?[=;]", " ".join(new[k] for k in edited))
    names = set(assigned) - {"i", "j", "l", "n"}
    return [
        k + 1 for k, line in enumerate(new) if k in edited or names & {*re.findall(r"\w+", line)}
    ]


def row(name, change, ratio, modelled, verdict, swapped, blamed):
    """Prints one change, and tallies it. Only the first line that is blamed counts."""
    line, text = blamed[0] if verdict == "slower" and blamed else (0, "")
    is_right = text.startswith(tuple(change.causes)) and line in right_lines(change)
    named = f"{'' if is_right else '(wrong) '}{line}: {text}" if verdict == "slower" else ""
    print(f"{name:28} GPU {ratio:6.2f} model {1 + (modelled or 0):6.2f} {verdict:12} {named}")
    kind = "regressions" if ratio >= SLOWER else "harmless" if ratio <= HARMLESS else "between"
    tally = Counter([kind, f"{kind}: {verdict}", f"swapped: {swapped}"])
    tally["regressions: with a right cause and line"] += kind == "regressions" and is_right
    tally["swapped: slower, wrongly"] += swapped == "slower" and 1 / ratio <= 1 + LIMIT
    return tally


def print_tally(tally):
    print(*(f"{count:4} {what}" for what, count in sorted(tally.items())), "", sep="\n")


def score_changes(changes, ratios, target):
    tally = Counter()
    kernels = sets.simulated({k: cases.launch(c) for k, c in cases.sides(changes).items()}, target)
    for name, change in changes.items():
        old, new = kernels[f"{name}, before"], kernels[f"{name}, after"]
        found, swapped = compare(old, new, LIMIT), compare(new, old, LIMIT)
        blamed = [(finding.line, finding.text) for finding in find_causes(old, new)]
        verdicts = found.verdict, swapped.verdict
        tally += row(name, change, ratios[name], found.change, *verdicts, blamed)
    print_tally(tally)


def score_variants(launches, times, target):
    kernels = sets.simulated(launches, target)
    bands = {"doubles the time": (2, math.inf), "adds 50% to 100%": (1.5, 2)}
    bands |= {"adds 20% to 50%": (SLOWER, 1.5), "adds at most 5%": (0, HARMLESS)}
    words = {band: Counter() for band in bands}
    for a, b in sets.within_families(kernels):
        verdict = compare(kernels[a], kernels[b], LIMIT).verdict.replace("faster", "ok")
        for band, (low, high) in bands.items():
            words[band][verdict] += low <= times[b] / times[a] < high
    for band, counts in words.items():
        shares = (f"{n / counts.total():.1%} {word}" for word, n in counts.most_common() if n)
        print(f"{counts.total():5} pairs where the change {band}:", ", ".join(shares))
    print_errors([1e6 * sum(k.cost for k in kernels[n].values()) / times[n] for n in kernels])


def score_libraries(folder):
    """`folder` is what benchmarks/libraries/keep.py has written."""
    ratios = []
    for name, truth in json.loads((sets.HERE.parent / "libraries/h100.json").read_text()).items():
        launches = pickle.loads(Path(folder, name, "launches.pickle").read_bytes())
        kernels = simulate(launches, find_target("h100"), sets.HERE / "nowhere")
        measured = sum(facts["us"] for facts in truth.values())
        ratios.append(1e6 * sum(kernel.cost for kernel in kernels.values()) / measured)
        registers = (f"{kernels[k].registers}/{facts['registers']}" for k, facts in truth.items())
        print(f"{name:24}{measured:7.1f} µs, model {ratios[-1]:.2f}, registers", *registers)
    print_errors(ratios)


def print_errors(ratios):
    median, most, worst = np.expm1(np.percentile(np.abs(np.log(ratios)), (50, 90, 100)))
    print(f"{len(ratios)} costs: off by {median:.1%} at the median, {most:.0%} at 9 in 10,", end="")
    print(f" and {worst:.0%} at most\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = "changes, held_out, a pairs.py, everyday, seeds (4,5), a .csv, or kept calls' folder"
    parser.add_argument("sets", nargs="+", help=kinds)
    parser.add_argument("--gpu", default="h100", help="whose times are the truth")
    parser.add_argument("--target", help="a target file, in place of the bundled one")
    parser.add_argument("--rows", type=int, default=48, help="of a .csv")
    args = parser.parse_args()
    for name in args.sets:
        print(f"## {name}")
        if sets.has_changes(name):
            score_changes(*sets.changes(name, args.gpu), args.target or args.gpu)
        elif Path(name).is_dir():
            score_libraries(name)
        else:
            score_variants(*sets.variants(name, args.gpu, args.rows), args.target or args.gpu)
