"""How far the model may be off in the ratio of two costs."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pytest_clperf.model.simulated import Simulated


def allowed(old: Mapping[str, Simulated], new: Mapping[str, Simulated]) -> float:
    """In the logarithm of the ratio."""
    if sorted((k.work, k.data) for k in old.values()) == sorted(
        (k.work, k.data) for k in new.values()
    ):
        return 0
    before, after = (sum(kernel.cost for kernel in side.values()) for side in (old, new))
    return 0.03 + 0.25 * abs(math.log(after / before))
