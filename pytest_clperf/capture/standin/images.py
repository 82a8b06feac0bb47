"""The target's images, and the formats that carry them where the device lacks theirs."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_clperf.capture.standin.refusals import RefusalError, Status
from pytest_clperf.capture.wire import as_words, words
from pytest_clperf.simulate.targets import Target, queries
from pytest_clperf.simulate.targets.queries import CHANNEL_ORDERS, CHANNEL_TYPES

_IMAGE_LIMITS = {  # by CL_MEM_OBJECT_IMAGE*, for the width, the height, the depth and the layers
    0x10F1: ("image2d_max_width", "image2d_max_height", None, None),
    0x10F2: ("image3d_max_width", "image3d_max_height", "image3d_max_depth", None),
    0x10F3: ("image2d_max_width", "image2d_max_height", None, "image_max_array_size"),
    0x10F4: ("image2d_max_width", None, None, None),
    0x10F5: ("image2d_max_width", None, None, "image_max_array_size"),
    0x10F6: ("image_max_buffer_size", None, None, None),
}
_PLACES = {  # where in a color each channel is
    CHANNEL_ORDERS[order]: ["RGBA".index(channel) for channel in channels]
    for order, channels in (
        {order: order for order in ("R", "A", "RG", "RA", "RGBA", "BGRA", "ARGB", "ABGR")}
        | {"INTENSITY": "R", "LUMINANCE": "R", "DEPTH": "R", "sRGBA": "RGBA"}
    ).items()
}
_STORED: dict[int, np.dtype[Any]] = {
    CHANNEL_TYPES[f"{kind}_int{bits}"]: np.dtype(f"{letter}{bits // 8}")
    for kind, letter in {"snorm": "i", "unorm": "u", "signed": "i", "unsigned": "u"}.items()
    for bits in ((8, 16) if "norm" in kind else (8, 16, 32))
} | {CHANNEL_TYPES["half_float"]: np.dtype("f2"), CHANNEL_TYPES["float"]: np.dtype("f4")}


def image_formats(target: Target) -> bytes:
    return b"".join(queries.UINT.pack(number) for pair in target.image_formats for number in pair)


def image(target: Target, numbers: bytes) -> bytes:
    """Gives the carrier's format. NVIDIA's driver would not refuse an image this early."""
    order, channel, kind, *shape = words(numbers)
    if (order, channel) not in target.image_formats:
        line = f"{target.name} has no images of channel order {order:#x} and type {channel:#x}"
        raise RefusalError(Status.IMAGE_FORMAT_NOT_SUPPORTED, line)
    for query, size in zip(_IMAGE_LIMITS.get(kind, ()), shape, strict=False):
        if query and size > target.device.get(query, size):
            line = f"{target.name} has an {query} of {target.device[query]:,}, not {size:,}"
            raise RefusalError(Status.INVALID_IMAGE_SIZE, line)
    if order not in _PLACES or channel not in _STORED:
        return b""
    channels, size = _carrier(order, channel)
    carrier = CHANNEL_ORDERS["RGBA"[:channels]], CHANNEL_TYPES[f"unsigned_int{8 * size}"]
    return as_words(*carrier)


def _carrier(order: int, channel: int) -> tuple[int, int]:
    """Its channels, and the bytes of each."""
    size = len(_PLACES[order]) * _STORED[channel].itemsize
    return (1, size) if size < 4 else (4, size // 4)


def fill_color(target: Target, numbers: bytes, color: bytes) -> bytes:
    """The carrier's color that leaves the same bytes."""
    order, channel = words(numbers)
    stored, is_normalised = _STORED[channel], channel <= CHANNEL_TYPES["unorm_int16"]
    values = np.frombuffer(color, "f4" if is_normalised else f"{stored.kind}4")[_PLACES[order]]
    if order == CHANNEL_ORDERS["sRGBA"]:
        linear = values[:3].clip(0, 1)
        curve = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        values = np.append(curve, values[3])
    if stored.kind != "f":
        limits, wide = np.iinfo(stored), values.astype(float)
        values = np.rint(wide * limits.max if is_normalised else wide).clip(limits.min, limits.max)
    carried = values.astype(stored).view(f"u{_carrier(order, channel)[1]}")
    return bytes(carried.astype("u4")).ljust(16, b"\0")
