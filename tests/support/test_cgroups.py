import math

import pytest

from meanfield_pde._support import limits
from meanfield_pde._support.limits import free_memory

V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
NO_LIMIT = 9223372036854771712
OWN = 10

# The process's groups, the mount's root and kind, the files, and the bytes left.
CASES = {
    "container, v2": ("0::/", "/", V2, {"memory.max": 500}, 490),
    "container, v1": ("4:memory:/docker/a", "/docker/a", V1, {"memory.limit_in_bytes": 500}, 490),
    "SLURM, v2": (
        "0::/job/step/task",
        "/",
        V2,
        {"job/memory.max": 300, "job/step/memory.max": 900, "job/step/task/memory.max": "max"},
        290,
    ),
    "SLURM, v1": (
        "5:cpu:/other\n4:memory:/job/step\n0::/other",
        "/",
        V1,
        {
            "other/memory.limit_in_bytes": 50,
            "job/memory.limit_in_bytes": 300,
            "job/step/memory.limit_in_bytes": NO_LIMIT,
        },
        290,
    ),
    "the job's other processes count, and cached files do not": (
        "0::/job/step",
        "/",
        V2,
        {"job/memory.high": 300, "job/memory.stat": "anon 100\nfile 190\nshmem 20"},
        180,
    ),
    "a hidden ancestor": (
        "4:memory:/",
        "/",
        V1,
        {"memory.stat": "hierarchical_memory_limit 400\ntotal_rss 100"},
        300,
    ),
    "no limit": ("4:memory:/", "/", V1, {"memory.limit_in_bytes": NO_LIMIT}, math.inf),
    "another group's mount": ("0::/mine", "/theirs", V2, {"memory.max": 50}, math.inf),
}


@pytest.mark.parametrize("case", CASES)
def test_the_tightest_limit_counts(tmp_path, case):
    memberships, root, kind, files, left = CASES[case]
    mount = tmp_path / "control groups"
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    escaped = str(mount).replace(" ", r"\040")
    (tmp_path / "mountinfo").write_text(f"40 36 0:36 {root} {escaped} rw shared:9 - {kind}\n")
    (tmp_path / "cgroup").write_text(f"{memberships}\n")
    assert limits.cgroup_memory_left(OWN, tmp_path) == left


def test_a_system_without_groups_has_no_limit(tmp_path):
    assert limits.cgroup_memory_left(OWN, tmp_path) == math.inf


def test_the_guard_heeds_the_groups(monkeypatch):
    monkeypatch.setattr(limits, "cgroup_memory_left", lambda _: 123)
    assert free_memory() == 123
