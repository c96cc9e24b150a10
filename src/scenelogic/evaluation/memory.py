"""Measures peak memory on any platform."""

import sys


def get_peak_bytes() -> int:
    """Return the peak resident set size of this process."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    else:  # noqa: RET505 (mypy skips a platform's code only inside a branch)
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
