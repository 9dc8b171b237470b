"""The memory limits that Docker, Kubernetes and Slurm set. psutil sees only the machine's."""

import math
from contextlib import suppress
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves blank: the files of the limit and of the usage, and the
# prefix of the statistics that include subgroups.
NAMES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def room_in_cgroups() -> float:
    """The bytes left under the tightest limit on this process; ∞ if there is none."""
    room = math.inf
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents) if controller in NAMES else ():
            # A container may see its own group as the root, and no limit is spelt "max".
            with suppress(OSError, KeyError, ValueError):
                room = min(room, _room(MOUNT / controller / level, *NAMES[controller]))
    return room


def _room(folder: Path, limit: str, usage: str, prefix: str) -> int:
    unused = int((folder / limit).read_text()) - int((folder / usage).read_text())
    sizes = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
    # Cached files count as used, but give way before a process is killed.
    cached = int(sizes[f"{prefix}active_file"]) + int(sizes[f"{prefix}inactive_file"])
    return max(unused + cached, 0)
