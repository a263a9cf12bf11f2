"""Importing any benchmark holds every library to one thread, here and in the processes it starts.

A library's idle threads spin, and CPU time would charge a contestant for them. Where a benchmark
wants two cores, it gives `workers=2` and takes the wall time.
"""

import os
import sys

_ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}

if "numpy" in sys.modules and not _ONE_THREAD.items() <= os.environ.items():
    raise ImportError("Import the benchmarks before NumPy, which has started its threads by now.")
os.environ.update(_ONE_THREAD)
