"""The GPUs that code can be judged for. Each is a TOML file, bundled here or the user's own."""

from pytest_clperf.simulate.targets.files import bundled, find_target, locate, target_of_device
from pytest_clperf.simulate.targets.target import Target

__all__ = ["Target", "bundled", "find_target", "locate", "target_of_device"]
