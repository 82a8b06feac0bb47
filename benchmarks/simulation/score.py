"""The simulator's verdicts and costs, beside an H100's times in h100_times.json."""

import argparse
import difflib
import importlib
import itertools
import json
import math
import re
import runpy
import statistics
from collections import Counter
from pathlib import Path

import blas
import cases

from pytest_clperf.judge.simulated import compare, find_causes
from pytest_clperf.simulate import simulate

HERE = Path(__file__).parent
TIMES = json.loads((HERE / "h100_times.json").read_text())
LIMIT = 0.1
SLOWER, HARMLESS = 1.2, 1.05  # on the GPU. What lies between the two is neither


def simulated(launch):
    kernels = simulate([launch], "h100", root=HERE / "nowhere")
    assert not isinstance(kernels[launch.kernel], str), kernels
    return kernels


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


def score_changes(changes, ratios):
    tally = Counter()
    for name, change in changes.items():
        old, new = (simulated(cases.launch(side)) for side in change[:2])
        verdict, swapped = compare(old, new, LIMIT), compare(new, old, LIMIT)
        ratio, is_slower = ratios[name], verdict.verdict == "slower"
        first = find_causes(old, new)[0] if is_slower else None
        has_cause = is_slower and first.text.startswith(tuple(change.causes))
        has_line = has_cause and first.line in right_lines(change)
        kind = "regressions" if ratio >= SLOWER else "harmless" if ratio <= HARMLESS else "between"
        tally.update([kind, f"{kind}: {verdict.verdict}"])
        tally["regressions: with a right cause and line"] += kind == "regressions" and has_line
        tally["swapped: slower, wrongly"] += swapped.verdict == "slower" and 1 / ratio <= 1 + LIMIT
        named = f"{'' if has_line else '(wrong) '}{first.line}: {first.text}" if is_slower else ""
        sizes = f"H100 {ratio:6.2f} model {1 + verdict.change:6.2f}"
        print(f"{name:26} {sizes} {verdict.verdict:12} {named}")
    print(*(f"{count:4} {what}" for what, count in sorted(tally.items())), "", sep="\n")


def score_variants(launches, times):
    """Every ordered pair within a family, which is the first word of a name."""
    kernels = {name: simulated(launch) for name, launch in launches.items()}
    bands = {"doubles the time": (2, math.inf), "adds 50% to 100%": (1.5, 2)}
    bands |= {"adds 20% to 50%": (SLOWER, 1.5), "adds at most 5%": (0, HARMLESS)}
    words = {band: Counter() for band in bands}
    covered = []
    for a, b in itertools.permutations(kernels, 2):
        if re.match("[a-z]+", a)[0] == re.match("[a-z]+", b)[0]:
            verdict, ratio = compare(kernels[a], kernels[b], LIMIT), times[b] / times[a]
            covered.append(verdict.low - 0.05 <= ratio - 1 <= verdict.high + 0.05)
            for band, (low, high) in bands.items():
                words[band][verdict.verdict] += low <= ratio < high
    for band, counts in words.items():
        shares = (f"{n / counts.total():.1%} {word}" for word, n in counts.most_common() if n)
        print(f"{counts.total():5} pairs where the change {band}:", ", ".join(shares))
    print(f"The model's range, 5 points wider, holds {statistics.mean(covered):.0%} of the truths")
    score_costs(kernels, times)


def score_costs(kernels, times):
    costs = {name: 1e6 * next(iter(each.values())).cost for name, each in kernels.items()}
    errors = sorted(math.expm1(abs(math.log(cost / times[name]))) for name, cost in costs.items())
    median, most = statistics.median(errors), errors[len(errors) * 9 // 10]
    print(f"{len(errors)} costs: off by {median:.0%} at the median, {most:.0%} at 9 in 10\n")


def score_folder(folder):
    """It holds pairs.py and h100.json, and blas.py and blas_h100.json."""
    truth = json.loads((folder / "h100.json").read_text())
    changes = {
        name: cases.Change(*(cases.Case(*side) for side in pair), truth[name]["cause"])
        for name, pair in runpy.run_path(folder / "pairs.py")["PAIRS"].items()
    }
    score_changes(changes, {name: each["ratio"] for name, each in truth.items()})
    sets = runpy.run_path(folder / "blas.py")["CASES"]
    times = json.loads((folder / "blas_h100.json").read_text())
    score_variants({name: blas.launch(*each) for name, each in sets.items()}, times)


def score(name):
    if "/" in name:
        return score_folder(Path(name))
    if re.fullmatch(r"[\d,]+", name):
        sets = [blas.draw(int(seed), 32, 8) for seed in name.split(",")]
        return score_variants({k: blas.launch(*v) for each in sets for k, v in each.items()}, TIMES)
    module = importlib.import_module(name)
    launches = {key: cases.launch(each) for key, each in module.CASES.items()}
    if name == "tuning":
        return score_variants(launches, TIMES)
    if changes := getattr(module, "CHANGES", None):
        score_changes(changes, {k: TIMES[f"{k}, after"] / TIMES[f"{k}, before"] for k in changes})
    return score_costs({key: simulated(launch) for key, launch in launches.items()}, TIMES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = "micro, tuning, changes, held_out, seeds of CLBlast's parameters (4,5), or a ./folder"
    parser.add_argument("sets", nargs="+", help=kinds)
    for each in parser.parse_args().sets:
        print(f"## {each}")
        score(each)
