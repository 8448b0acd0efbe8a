"""What a process holds, and whether that grows."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MIB = 1 << 20
MEMORY_TOLERANCE = 2 * MIB
FEWEST_POINTS = 6


class Holdings(NamedTuple):
    memory: int  # Anonymous bytes, resident or swapped out. The kernel may drop files' pages.
    threads: int
    descriptors: int
    sockets: int


def _status_of(pid):
    text = Path(f"/proc/{pid}/status").read_text()
    return {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE)}


def holdings_of(pid):
    status = _status_of(pid)
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))
    return Holdings(
        1024 * (status["RssAnon"] + status["VmSwap"]),
        status["Threads"],
        len(links),
        sum(link.startswith("socket:") for link in links),
    )


def peak_memory_of(pid):
    return 1024 * _status_of(pid)["VmHWM"]


def after_warm_up(points):
    """The first third fills the caches, and the tree of remembered prompts."""
    return points[len(points) // 3 :]


def memory_floors(points):
    """The least in the first third and in the last: the allocator's slack comes and goes."""
    memory = [point.memory for point in points]
    third = len(memory) // 3
    return min(memory[:third]), min(memory[-third:])


def growth_in(points):
    """The names of what grew."""
    grown = [
        name
        for name in ("threads", "descriptors")
        if max(getattr(point, name) for point in points) > getattr(points[0], name)
    ]
    first, last = memory_floors(points)
    return grown + ["memory"] * (last - first > MEMORY_TOLERANCE)
