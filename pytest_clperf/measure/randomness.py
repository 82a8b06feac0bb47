"""Give a test the same random data on both sides, so that unchanged work has equal digests.

The test's own process draws what it would have drawn anyway, and the other side follows it.
"""

from __future__ import annotations

import contextlib
import os
import random
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple


class Randomness(NamedTuple):
    python: tuple[Any, ...]
    numpy: Any
    """These two are the states of the global generators."""
    seed: int
    """For the generators that the test makes without a seed."""

    @classmethod
    def of_this_process(cls) -> Randomness:
        import numpy as np

        return cls(random.getstate(), np.random.get_state(legacy=False), secrets.randbits(64))

    @classmethod
    def drawn(cls) -> Randomness:
        import numpy as np

        state = np.random.RandomState().get_state(legacy=False)
        return cls(random.Random().getstate(), state, secrets.randbits(64))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        import numpy as np

        random.setstate(self.python)
        with contextlib.suppress(ValueError):  # this side's is another kind of generator
            np.random.set_state(self.numpy)
        made, owner = Counter[str](), os.getpid()

        def fresh_seed(bits: int) -> int:
            """By who asks, since one side may make a generator that the other has long had."""
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in (__name__, "random"):
                frame = frame.f_back
            made[place := f"{frame.f_globals.get('__name__')} {frame.f_code.co_name}"] += 1
            if os.getpid() != owner:  # forked children must not all get the same
                return secrets.randbits(bits)
            return random.Random(f"{self.seed} {place} {made[place]}").getrandbits(bits)

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            usual_seed(generator, fresh_seed(128) if a is None else a, version)

        numpys, usual_seed = vars(np.random.bit_generator), random.Random.seed
        usual_bits, numpys["randbits"] = numpys.get("randbits"), fresh_seed
        random.Random.seed = seed  # type: ignore[assignment]
        try:
            yield
        finally:
            numpys["randbits"] = usual_bits
            random.Random.seed = usual_seed  # type: ignore[method-assign]
