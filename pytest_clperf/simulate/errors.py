"""Why a kernel has no simulated result."""

from pytest_clperf.model.errors import ClperfError


class NotSimulatedError(ClperfError):
    """The simulator lacks something that the kernel needs."""


class CompileError(NotSimulatedError):
    """The target's compiler refuses the program. The message is the build's log."""


class KernelError(NotSimulatedError):
    """The kernel is at fault: it left its memory, or never ended."""
