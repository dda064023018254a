"""What the name of a TPU slice says of its chips and its software."""

import re

from d2tjax.errors import D2TError

# For each generation: its runtime, and the cores in a name that make one JAX device.
_GENERATIONS = {
    "v2": ("tpu-ubuntu2204-base", 1),
    "v3": ("tpu-ubuntu2204-base", 1),
    "v4": ("tpu-ubuntu2204-base", 2),
    "v5litepod": ("v2-alpha-tpuv5-lite", 1),
    "v5p": ("v2-alpha-tpuv5", 2),
    "v6e": ("v2-alpha-tpuv6e", 1),
}


def expected_devices(kind: str, slices: int) -> str:
    """Only the platform is checked for a name that gives no count, such as `v6e-4x4`."""
    named = re.fullmatch(r"(\w+)-(\d+)", kind)
    if not named or named[1] not in _GENERATIONS:
        return "tpu"
    return f"tpu:{slices * int(named[2]) // _GENERATIONS[named[1]][1]}"


def usual_runtime(kind: str) -> str:
    if (generation := kind.partition("-")[0]) not in _GENERATIONS:
        raise D2TError(
            f"--type {kind} is none of {', '.join(f'{name}-N' for name in _GENERATIONS)}; "
            "name its software with --runtime, or use launch gke"
        )
    return _GENERATIONS[generation][0]
