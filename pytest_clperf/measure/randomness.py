"""Give a test the same random data on both sides, so that unchanged work has equal digests.

The test's own process draws what it would have drawn anyway, and the other side follows it.
"""

from __future__ import annotations

import contextlib
import os
import random
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple


class Randomness(NamedTuple):
    python: tuple[Any, ...]
    numpy: Any
    """These two are the states of the global generators."""
    seed: int
    """For numpy's generators that the test makes without a seed."""

    @classmethod
    def of_this_process(cls) -> Randomness:
        import numpy as np

        return cls(random.getstate(), np.random.get_state(legacy=False), secrets.randbits(64))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        import numpy as np

        random.setstate(self.python)
        with contextlib.suppress(ValueError):  # this side's is another kind of generator
            np.random.set_state(self.numpy)
        names, seeds, owner = vars(np.random.bit_generator), random.Random(self.seed), os.getpid()
        usual = names.get("randbits", secrets.randbits)
        # Forked children must not all get the same seed.
        names["randbits"] = lambda n: seeds.getrandbits(n) if os.getpid() == owner else usual(n)
        try:
            yield
        finally:
            names["randbits"] = usual
