"""Replays launches on Oclgrind, counts as a GPU would, and estimates their cost for a target."""

from pytest_clperf.simulate.gpus import GPUS, Gpu, find_gpu, gpu_of_device
from pytest_clperf.simulate.kernels import missing_compiler, missing_tools, simulate

__all__ = [
    "GPUS",
    "Gpu",
    "find_gpu",
    "gpu_of_device",
    "missing_compiler",
    "missing_tools",
    "simulate",
]
