"""Memory limits set by Docker, Kubernetes or Slurm, which psutil does not see."""

import math
from contextlib import suppress
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# For each controller (blank in cgroups v2): the file with the limit, the file with the usage, and
# the prefix of the statistics that include subgroups.
NAMES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def room_in_cgroups() -> float:
    """The bytes left under the tightest limit on this process; ∞ if there is none."""
    room = math.inf
    if not MEMBERSHIP.exists():
        return room
    for line in MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in NAMES:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            # A container may lack some levels, and a level without a limit holds the word "max".
            with suppress(OSError, KeyError, ValueError):
                room = min(room, _room(MOUNT / controller / level, *NAMES[controller]))
    return room


def _room(folder: Path, limit: str, usage: str, prefix: str) -> int:
    unused = int((folder / limit).read_text()) - int((folder / usage).read_text())
    sizes = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
    # Cached files count as used, but the kernel frees them before it kills a process.
    cached = int(sizes[f"{prefix}active_file"]) + int(sizes[f"{prefix}inactive_file"])
    return max(unused + cached, 0)
