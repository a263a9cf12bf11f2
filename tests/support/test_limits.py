import subprocess
import sys

import pytest

LIMITS = "of memory", "at most", "1 to 1", "bytes hold"
UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))

import h5py, numpy as np
import meanfield_pde as mf
from meanfield_pde.storage.axes import check_result_size, output_edges, output_times

problem = mf.load_problem(sys.argv[1])
for name, size in ("huge.toml", 10**8), ("huge.csv", 10**9), ("large.csv", 5 * 10**8):
    with open(name, "wb") as file:
        file.truncate(size)
with open("long.csv", "w") as file:
    file.write("1,0\\n0,1\\n" * 3_000_000)
np.lib.format.open_memmap("huge.npy", "w+", float, (3 * 10**7, 2))
with h5py.File("huge.nc", "w") as file:
    file.create_dataset("time", (10**9,), float, chunks=True)

check_result_size(problem, times=30, bins=200)
for call in [
    lambda: check_result_size(problem, times=1000, bins=200),
    lambda: check_result_size(problem, times=1, bins=10**6),
    lambda: output_times(problem, range(10**10)),
    lambda: output_edges(problem, 10**10),
    lambda: problem.replace(prior={"matrix": np.broadcast_to(1.0, (9 * 10**6, 2))}),
    lambda: problem.replace(prior={"matrix": [[0.0] * 10**4] * 10**6}),
    lambda: problem.replace(prior={"kind": "gaussian", "max_atoms": 10**9}),
    lambda: problem.replace(prior={"atoms": np.ones((10**6, 2)), "weights": np.ones(10**6)}),
    lambda: problem.replace(sources=[{"beta": 1}] * 10**6),
    lambda: problem.replace(prior={"file": "huge.csv"}),
    lambda: problem.replace(prior={"file": "large.csv"}),
    lambda: problem.replace(prior={"file": "long.csv"}),
    lambda: problem.replace(prior={"file": "huge.npy"}),
    lambda: mf.load_problem("huge.toml"),
    lambda: mf.load("huge.nc"),
]:
    try:
        call()
        print("accepted")
    except mf.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_input_past_each_limit_is_refused_under_a_cap_of_2_gb(tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    command = [sys.executable, "-c", UNDER_A_CAP, pytestconfig.rootpath / "examples/sparse-l1.toml"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    messages = run.stdout.splitlines()
    assert len(messages) == 15
    for message in messages:
        assert any(limit in message for limit in LIMITS), message
