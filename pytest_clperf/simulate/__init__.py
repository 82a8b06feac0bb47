"""Compiles kernels for a target, runs and counts them, and estimates their cost there."""

# TEMPORARY, until the callers import from kernels, tools and targets.
def __getattr__(name):
    if name not in ("missing_tools", "missing_compiler", "find_gpu", "gpu_of_device", "simulate"):
        raise AttributeError(name)
    from pytest_clperf.simulate import kernels, targets, tools

    def simulate(launches, target, root=None):
        return kernels.simulate(launches, targets.find_target(target) if isinstance(target, str) else target, root)

    return {"find_gpu": targets.find_target, "gpu_of_device": targets.target_of_device, "simulate": simulate}.get(name, tools.missing)
