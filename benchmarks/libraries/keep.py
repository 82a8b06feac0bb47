"""python keep.py FOLDER [CALL]...

Makes each call meet the H100, and compares what it launches with h100.json. It leaves the launches
in FOLDER/CALL/launches.pickle, beside their data, for a simulator.
"""

import json
import pickle
import shutil
import sys
import time
from pathlib import Path

import pyopencl as cl
from calls import CALLS

from pytest_clperf.capture import native
from pytest_clperf.model.launches import LostLaunch
from pytest_clperf.simulate.targets import find_target

RECORDED = json.loads(Path(__file__).with_name("h100.json").read_text())
SHAPE = "launches", "global_size", "local_size"


def kept(name, queue, folder):
    call = CALLS[name](queue)
    call(), queue.finish()
    recorder = native.NativeRecorder(queue)
    with recorder:
        recorder.keep_launches(folder)
        recorder.begin()
        call()
        recorder.wait()
        return recorder.launches()


def differences(name, launches):
    ours = {}
    for launch in launches:
        if isinstance(launch, LostLaunch):
            yield f"{launch.kernel} is lost: {launch.reason}"
            continue
        sizes = list(launch.global_size), launch.local_size and list(launch.local_size)
        ours.setdefault(launch.kernel, [0, *sizes])[0] += launch.count
    cards = {kernel: [facts[key] for key in SHAPE] for kernel, facts in RECORDED[name].items()}
    for kernel in sorted({*ours, *cards}):
        if ours.get(kernel) != cards.get(kernel):
            yield f"{kernel} has {ours.get(kernel)}, and on the card {cards.get(kernel)}"


def main(output, *names):
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    device = next(device for device in devices if device.type & cl.device_type.CPU)
    native.switch_off_caches()
    native.stand_in(find_target("h100"), [device])
    queue, equal = cl.CommandQueue(cl.Context([device])), 0
    for name in names or CALLS:
        shutil.rmtree(folder := Path(output, name), ignore_errors=True)
        began = time.monotonic()
        try:
            launches = kept(name, queue, folder)
            (folder / "launches.pickle").write_bytes(pickle.dumps(launches))
            found = list(differences(name, launches))
        except Exception as error:
            found = [f"{type(error).__name__}: {str(error)[:600]}"]
        equal += not found
        print(
            f"{name:24}{time.monotonic() - began:6.1f} s  {'; '.join(found) or 'equal'}", flush=True
        )
    print(f"{equal} of {len(names or CALLS)} calls launch what they launch on an H100")


if __name__ == "__main__":
    main(*sys.argv[1:])
