"""OpenCL's error codes, and a refusal that carries one."""

from __future__ import annotations

import enum


class Status(enum.IntEnum):
    MEM_OBJECT_ALLOCATION_FAILURE = -4
    OUT_OF_RESOURCES = -5
    OUT_OF_HOST_MEMORY = -6
    IMAGE_FORMAT_NOT_SUPPORTED = -10
    BUILD_PROGRAM_FAILURE = -11
    MISALIGNED_SUB_BUFFER_OFFSET = -13
    COMPILE_PROGRAM_FAILURE = -15
    LINK_PROGRAM_FAILURE = -17
    KERNEL_ARG_INFO_NOT_AVAILABLE = -19
    INVALID_VALUE = -30
    INVALID_MEM_OBJECT = -38
    INVALID_IMAGE_SIZE = -40
    INVALID_SAMPLER = -41
    INVALID_BINARY = -42
    INVALID_BUILD_OPTIONS = -43
    INVALID_PROGRAM_EXECUTABLE = -45
    INVALID_KERNEL_NAME = -46
    INVALID_ARG_INDEX = -49
    INVALID_ARG_VALUE = -50
    INVALID_ARG_SIZE = -51
    INVALID_KERNEL_ARGS = -52
    INVALID_WORK_GROUP_SIZE = -54
    INVALID_OPERATION = -59
    INVALID_BUFFER_SIZE = -61
    INVALID_GLOBAL_WORK_SIZE = -63


class RefusalError(Exception):
    """The call returns `code`, and `line` is printed unless it is empty."""

    def __init__(self, code: Status, line: str = "", answer: bytes = b"") -> None:
        self.code, self.line, self.answer = code, line, answer
