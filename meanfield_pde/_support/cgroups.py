"""The memory limits that a container or a batch system sets through Linux's control groups."""

import math
import os
import re
from functools import cache
from pathlib import Path, PurePosixPath

# Version 2's names, then version 1's. Past `memory.high` a process all but stops.
_LIMITS = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}
_HELD = {"cgroup2": ("anon", "shmem"), "cgroup": ("total_rss", "total_shmem")}
_UNLIMITED = 2**62  # version 1 has no word for it


def memory_left(own: float, process: Path = Path("/proc/self")) -> float:
    """The bytes left under the tightest limit, for a process that holds `own` of them.

    A group's other processes count too, but not its cached files, which the system gives back.
    """
    left = math.inf
    for version, groups in _groups(process, _text(process / "cgroup")):
        for group in groups:
            limit = min(_number(_text(group / name)) for name in _LIMITS[version])
            if limit < _UNLIMITED or (version == "cgroup" and group == groups[0]):
                words = _text(group / "memory.stat").split()
                stat = dict(zip(words[::2], map(_number, words[1::2]), strict=False))
                # This one tells of the ancestors that a container hides.
                limit = min(limit, stat.get("hierarchical_memory_limit", math.inf))
                held = sum(stat.get(name, 0) for name in _HELD[version])
                if limit < _UNLIMITED:
                    left = min(left, limit - max(own, held))
    return left


@cache
def _groups(process: Path, memberships: str) -> list[tuple[str, list[Path]]]:
    """For each mounted hierarchy, its version and the folders from the process's group upward."""
    paths = {}
    for controllers, path in re.findall(r"^\d+:([^:]*):(.+)$", memberships, re.MULTILINE):
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$",
        _text(process / "mountinfo"),
        re.MULTILINE,
    )
    found = []
    for root, folder, version, options in mounts:
        own, root = paths.get(version), _unescaped(root)
        if own is None or ".." in own.parts or not own.is_relative_to(root):
            continue
        if version == "cgroup2" or "memory" in options.split(","):
            below = own.relative_to(root)  # a container mounts its own group as the top
            found.append((version, [Path(_unescaped(folder), p) for p in (below, *below.parents)]))
    return found


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # another system, or a group without this controller
        return ""


def _number(text: str) -> float:
    return int(text) if text.strip().isdecimal() else math.inf
