"""OpenCL's queries by name, and their answers as a target file spells them and as C reads them."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, NamedTuple


class QueryForm(NamedTuple):
    wanted: str
    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]


def _number(size: int, wanted: str = "a whole number", kind: type[int] = int) -> QueryForm:
    def pack(value: object) -> bytes:
        if type(value) is not kind:
            raise TypeError
        return value.to_bytes(size, "little")

    return QueryForm(wanted, pack, lambda data: kind(int.from_bytes(data, "little")))


def _text(data: bytes) -> str:
    return data.split(b"\0")[0].decode(errors="replace")


def _list(item: QueryForm, size: int, wanted: str) -> QueryForm:
    def pack(values: object) -> bytes:
        if not isinstance(values, list):
            raise TypeError
        return b"".join(map(item.pack, values))

    def unpack(data: bytes) -> list[Any]:
        return [item.unpack(data[at : at + size]) for at in range(0, len(data), size)]

    return QueryForm(wanted, pack, unpack)


def _pack_version(version: str) -> bytes:
    major, minor, patch = map(int, version.split("."))
    return struct.pack("<I", major << 22 | minor << 12 | patch)


def _unpack_version(data: bytes) -> str:
    number = int.from_bytes(data[:4], "little")
    return f"{number >> 22}.{number >> 12 & 0x3FF}.{number & 0xFFF}"


def _pack_versioned(text: str) -> bytes:
    name, _, version = text.rpartition(" ")
    return _pack_version(version) + struct.pack("63sx", name.encode())


def _pack_words(words: list[str]) -> bytes:
    if not isinstance(words, list):
        raise TypeError
    return TEXT.pack(" ".join(words))


UINT, ULONG, BOOL = _number(4), _number(8), _number(4, "true or false", bool)
TEXT = QueryForm("a string", lambda text: str.encode(text) + b"\0", _text)
WORDS = QueryForm("a list of strings", _pack_words, lambda data: _text(data).split())
HEX = QueryForm("a string of hexadecimal digits", bytes.fromhex, bytes.hex)
VERSION = QueryForm('a version such as "3.0.0"', _pack_version, _unpack_version)
SIZES = _list(ULONG, 8, "a list of whole numbers")
VERSIONED = _list(
    QueryForm("", _pack_versioned, lambda data: f"{_text(data[4:])} {_unpack_version(data)}"),
    68,
    'a list of names with versions, such as "OpenCL C 1.2.0"',
)

_FORMS = {
    "": UINT, "l": ULONG, "b": BOOL, "t": TEXT, "w": WORDS, "x": HEX, "v": VERSION, "s": SIZES,
    "n": VERSIONED,
}  # fmt: skip


def _numbered(listing: str) -> dict[str, tuple[int, QueryForm]]:
    """A word is `name:form`, or the number of the next name. The others count on from it."""
    queries, number = {}, 0
    for word in listing.split():
        if word.startswith("0x"):
            number = int(word, 16)
            continue
        name, _, form = word.partition(":")
        queries[name] = (number, _FORMS[form])
        number += 1
    return queries


PLATFORM = _numbered("""
    0x900 profile:t version:t name:t vendor:t extensions:w host_timer_resolution:l
    numeric_version:v extensions_with_version:n 0x920 icd_suffix_khr:t
""")
DEVICE = _numbered("""
    0x1000 type:l vendor_id max_compute_units max_work_item_dimensions max_work_group_size:l
    max_work_item_sizes:s preferred_vector_width_char preferred_vector_width_short
    preferred_vector_width_int preferred_vector_width_long preferred_vector_width_float
    preferred_vector_width_double max_clock_frequency address_bits max_read_image_args
    max_write_image_args max_mem_alloc_size:l image2d_max_width:l image2d_max_height:l
    image3d_max_width:l image3d_max_height:l image3d_max_depth:l image_support:b
    max_parameter_size:l max_samplers mem_base_addr_align min_data_type_align_size
    single_fp_config:l global_mem_cache_type global_mem_cacheline_size global_mem_cache_size:l
    global_mem_size:l max_constant_buffer_size:l max_constant_args local_mem_type local_mem_size:l
    error_correction_support:b profiling_timer_resolution:l endian_little:b available:b
    compiler_available:b execution_capabilities:l queue_properties:l name:t vendor:t
    driver_version:t profile:t version:t extensions:w
    0x1032 double_fp_config:l half_fp_config:l preferred_vector_width_half host_unified_memory:b
    native_vector_width_char native_vector_width_short native_vector_width_int
    native_vector_width_long native_vector_width_float native_vector_width_double
    native_vector_width_half opencl_c_version:t linker_available:b built_in_kernels:t
    image_max_buffer_size:l image_max_array_size:l
    0x1043 partition_max_sub_devices partition_properties:s partition_affinity_domain:l
    partition_type:s reference_count preferred_interop_user_sync:b printf_buffer_size:l
    image_pitch_alignment image_base_address_alignment max_read_write_image_args
    max_global_variable_size:l queue_on_device_properties:l queue_on_device_preferred_size
    queue_on_device_max_size max_on_device_queues max_on_device_events svm_capabilities:l
    global_variable_preferred_total_size:l max_pipe_args pipe_max_active_reservations
    pipe_max_packet_size preferred_platform_atomic_alignment preferred_global_atomic_alignment
    preferred_local_atomic_alignment il_version:t max_num_sub_groups
    sub_group_independent_forward_progress:b numeric_version:v opencl_c_numeric_version_khr:x
    extensions_with_version:n ils_with_version:n built_in_kernels_with_version:n
    atomic_memory_capabilities:l atomic_fence_capabilities:l non_uniform_work_group_support:b
    opencl_c_all_versions:n preferred_work_group_size_multiple:l
    work_group_collective_functions_support:b generic_address_space_support:b uuid_khr:x
    driver_uuid_khr:x luid_valid_khr:b luid_khr:x node_mask_khr opencl_c_features:n
    device_enqueue_capabilities:x pipe_support:b latest_conformance_version_passed:t
    0x4000 compute_capability_major_nv compute_capability_minor_nv registers_per_block_nv
    warp_size_nv gpu_overlap_nv:b kernel_exec_timeout_nv:b integrated_memory_nv:b
    attribute_async_engine_count_nv pci_bus_id_nv pci_slot_id_nv pci_domain_id_nv
    max_local_memory_per_unit_nv
    0x4030 preferred_work_group_size_amd:l max_work_group_size_amd:l
    0x4033 preferred_constant_buffer_size_amd:l pcie_id_amd
    0x4036 profiling_timer_offset_amd:l topology_amd:x board_name_amd:t global_free_memory_amd:s
    0x4040 simd_per_compute_unit_amd simd_width_amd simd_instruction_width_amd wavefront_width_amd
    global_mem_channels_amd global_mem_channel_banks_amd global_mem_channel_bank_width_amd
    local_mem_size_per_compute_unit_amd local_mem_banks_amd thread_trace_supported_amd:b
    gfxip_major_amd gfxip_minor_amd available_async_queues_amd
    0x410F pci_bus_info_khr:x
""")
"""The names are the constants' own, in lower case and without `CL_DEVICE_`."""
_ORDERS = "R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH DEPTH_STENCIL sRGB"
_TYPES = """snorm_int8 snorm_int16 unorm_int8 unorm_int16 unorm_short_565 unorm_short_555
    unorm_int_101010 signed_int8 signed_int16 signed_int32 unsigned_int8 unsigned_int16
    unsigned_int32 half_float float unorm_int24 unorm_int_101010_2"""
CHANNEL_ORDERS = {
    name: n for n, name in enumerate(f"{_ORDERS} sRGBx sRGBA sBGRA ABGR".split(), 0x10B0)
}
CHANNEL_TYPES = {name: number for number, name in enumerate(_TYPES.split(), 0x10D0)}


def implied(answers: dict[str, Any]) -> dict[str, Any]:
    """The answers that follow from others, which a file need not repeat."""
    extensions = answers.get("extensions")
    if "numeric_version" not in answers or not isinstance(extensions, list):
        return {}
    return {"extensions_with_version": [f"{name} 1.0.0" for name in extensions]}
