"""A case is one launch of `k(global const float *in, global float *out, int n)`.

`in` holds N seeded floats in [0, 1), `out` holds zeros, and `n` is N. A kernel may take an image of
zeros as a fourth argument.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

N = 1 << 24
FLOATS = N + (1 << 17)
"""In each buffer. The rest is a margin."""
IMAGE_SIDE = 2048
SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
Size = int | tuple[int, ...]


class Case(NamedTuple):
    source: str
    size: tuple[int, ...]
    local: tuple[int, ...] | None
    options: str = ""

    @property
    def has_image(self) -> bool:
        return "image2d_t image)" in self.source


def case(body: str, size: Size, local: Size | None = 256, options: str = "", top: str = "") -> Case:
    image = ", read_only image2d_t image" * ("(image," in body)
    source = (
        f"{top}\nkernel void k(global const float *in, global float *out, int n{image}) {{\n"
        f"    int i = get_global_id(0), l = get_local_id(0), items = get_global_size(0);"
        f"{body}\n}}\n"
    )
    sizes = (size,) if isinstance(size, int) else size
    return Case(source, sizes, (local,) if isinstance(local, int) else local, options)


def data() -> NDArray[np.float32]:
    values = np.zeros(FLOATS, np.float32)
    values[:N] = np.random.default_rng(0).random(N, dtype=np.float32)
    return values
