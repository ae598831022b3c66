"""How much memory a job may take, also in a container or under `ulimit`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_GROUPS, _OWN = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _group_limits() -> Iterator[int]:
    """Of this process's Linux control group and those above it, in either version's layout."""
    for line in _OWN.read_text().splitlines() if _OWN.exists() else ():
        _, kind, name = line.split(":", 2)
        for group in (Path(name), *Path(name).parents) if kind in ("", "memory") else ():
            folder = _GROUPS / kind / group.relative_to("/")
            file = folder / ("memory.limit_in_bytes" if kind else "memory.max")
            if file.exists() and (text := file.read_text().strip()).isdigit():
                yield int(text)


def free_bytes() -> int:
    used, room = (process := psutil.Process()).memory_info(), [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += [limit - used.rss for limit in _group_limits()]
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        room += [cap - used.vms] * (cap != psutil.RLIM_INFINITY)
    return max(min(room), 0)


def require_memory(numbers: float, job: str, instead: str) -> None:
    """Refuse at once a job whose float64 arrays would not fit."""
    needed, free = 8 * numbers / 1e9, free_bytes() / 1e9
    if needed > free:
        raise MemoryError(f"{job} needs {needed:,.1f} GB and {free:.1f} GB are free; use {instead}")
