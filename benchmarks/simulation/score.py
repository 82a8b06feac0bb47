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


def row(name, change, ratio, modelled, verdict, swapped, blamed):
    """Prints one change, and tallies it. Only the first line that is blamed counts."""
    line, text = blamed[0] if verdict == "slower" and blamed else (0, "")
    is_right = text.startswith(tuple(change.causes)) and line in right_lines(change)
    named = f"{'' if is_right else '(wrong) '}{line}: {text}" if verdict == "slower" else ""
    print(f"{name:28} H100 {ratio:6.2f} model {1 + (modelled or 0):6.2f} {verdict:12} {named}")
    kind = "regressions" if ratio >= SLOWER else "harmless" if ratio <= HARMLESS else "between"
    tally = Counter([kind, f"{kind}: {verdict}", f"swapped: {swapped}"])
    tally["regressions: with a right cause and line"] += kind == "regressions" and is_right
    tally["swapped: slower, wrongly"] += swapped == "slower" and 1 / ratio <= 1 + LIMIT
    return tally


def print_tally(tally):
    print(*(f"{count:4} {what}" for what, count in sorted(tally.items())), "", sep="\n")


def score_changes(changes, ratios):
    tally = Counter()
    for name, change in changes.items():
        old, new = (simulated(cases.launch(side)) for side in change[:2])
        found, swapped = compare(old, new, LIMIT), compare(new, old, LIMIT)
        blamed = [(each.line, each.text) for each in find_causes(old, new)]
        verdicts = found.verdict, swapped.verdict
        tally += row(name, change, ratios[name], found.change, *verdicts, blamed)
    print_tally(tally)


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


def read_changes(name):
    """With the H100's ratios, from a module or from a folder that holds pairs.py and h100.json."""
    if "/" not in name:
        changes = importlib.import_module(name).CHANGES
        return changes, {k: TIMES[f"{k}, after"] / TIMES[f"{k}, before"] for k in changes}
    truth = json.loads(Path(name, "h100.json").read_text())
    changes = {
        key: cases.Change(*(cases.Case(*side) for side in pair), truth[key]["cause"])
        for key, pair in runpy.run_path(Path(name, "pairs.py"))["PAIRS"].items()
    }
    return changes, {key: each["ratio"] for key, each in truth.items()}


def score_folder(folder):
    """It also holds blas.py and blas_h100.json."""
    score_changes(*read_changes(f"{folder}/"))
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
    if hasattr(module, "CHANGES"):
        score_changes(*read_changes(name))
    return score_costs({key: simulated(launch) for key, launch in launches.items()}, TIMES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = "micro, tuning, changes, held_out, seeds of CLBlast's parameters (4,5), or a ./folder"
    parser.add_argument("sets", nargs="+", help=kinds)
    for each in parser.parse_args().sets:
        print(f"## {each}")
        score(each)
