"""Whole processes, on Linux: python -m validation.benchmarks.commands"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from validation.benchmarks.problems import REFERENCE


def run(cache: Path, *arguments: object) -> tuple[float, float]:
    """The wall seconds and the peak resident megabytes of one command."""
    command = [sys.executable, "-m", "meanfield_pde", *map(str, arguments)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache, output = folder / "cache", ("-o", folder / "result.nc")
        runs = {
            "solve_cold": run(cache, "solve", REFERENCE / "sparse-l1.toml", *output),
            "solve_warm": min(
                run(cache, "solve", REFERENCE / "sparse-l1.toml", *output) for _ in range(3)
            ),
            "help": min(run(cache, "--help") for _ in range(3)),
            "demo_cold": run(folder / "empty", "demo", "-o", folder / "demo"),
        }
    return {
        f"{name}_{unit}": value
        for name, figures in runs.items()
        for unit, value in zip(("seconds", "MB"), figures, strict=True)
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
