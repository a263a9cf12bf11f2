"""`competition` under a penalty, against `solve`, the ODE and blocks that are solved alone.

Run as `python -m validation.endings [random | strong | ode | three | blocks]`.
"""

import sys
import time
import warnings

import numpy as np
from scipy.linalg import block_diag

import meanfield_pde as mf
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.analysis.long_run.density_ending import DensityEnding
from meanfield_pde.analysis.long_run.ending_options import EndingOptions

RATES = [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.026, 0.033, 0.045, 0.06]


def l1(betas, overlap, tau, strength, sparsity=0.1):
    return mf.Problem(
        tau=tau,
        score="-x^3",
        sources=[{"beta": beta} for beta in betas],
        prior={"sparsity": np.broadcast_to(sparsity, len(betas))},
        regularizer={"kind": "l1", "strength": strength},
        initial={"overlap": overlap},
    )


def drawn(rng, k):
    """Estimates that start near their thresholds and near each other."""
    p, tau = max(k, 2), 10 ** rng.uniform(-2.3, -1.5)
    overlap = rng.uniform(0.1, 0.6, (k, p)) * rng.choice([1, 1, -1], (k, p))
    overlap *= min(1, 0.9 / np.linalg.norm(overlap, 2))
    strength, sparsity = 10 ** rng.uniform(-2, -0.2), 10 ** rng.uniform(-1.7, np.log10(1 / p), p)
    problem = l1(rng.choice([0, 0.8, 0.9, 0.95, 1], p), overlap, tau, strength, sparsity)
    changes = {
        "orthogonalization": str(rng.choice(["gram-schmidt", "lowdin"])),
        "initial.shape": str(rng.choice(["gaussian", "uniform", "laplace"])) if k == 1 else None,
    }
    if (kind := str(rng.choice(["l1", "l1", "l1", "huber", "log", "mcp"]))) != "l1":
        changes |= {"regularizer.kind": kind, "regularizer.scale": 0.5}
    return problem.replace(changes)


def late(ours, theirs):
    return float(np.nan_to_num(abs(ours - theirs) / np.maximum(theirs, 1e-300)).max())


def random(ones=30, twos=6):
    rng = np.random.default_rng(1)
    return against_solve(drawn(rng, k) for k in [1] * ones + [2] * twos)


def strong(count=24):
    """Weak starts under a strong L1, many of which run away."""
    rng = np.random.default_rng(3)
    return against_solve(
        drawn(rng, 1).replace(
            {
                "regularizer": {"kind": "l1", "strength": 10 ** rng.uniform(-1, 0.2)},
                "initial.overlap": [[rng.uniform(0.1, 0.5), rng.uniform(0, 0.2)]],
            }
        )
        for _ in range(count)
    )


def against_solve(problems):
    """The outcome by `solve` at three times the time of the stop, and arrivals by a fine one."""
    wrong, worst, share, runaways = 0, 0.0, 0.0, 0
    for problem in problems:
        end = DensityEnding(
            problem, EndingOptions.checked(problem, "auto", 3e-3), ThreadPool(1)
        ).refined()
        try:
            times = [end.time, 3 * end.time]
            long = mf.solve(
                problem, times, bins=1, tol=0.05, max_work=2e7 * problem.k**3, workers=1
            )
        except mf.RunError:  # without the damping of E[x xᵀ], a long runaway is too costly
            print("unchecked:", end.source, end.runaway, flush=True)
            continue
        before, after = abs(long.Q.values)
        holds = (after.argmax(axis=1) + 1 == end.source) & (abs(after - abs(end.Q)).max(1) < 3e-3)
        falls = after.max(axis=1) <= before.max(axis=1) + 1e-3
        escapes = long.runaway.values[-1] == end.runaway
        right = np.where(end.source > 0, holds, falls) & escapes
        gap = 0.0
        if (last := np.nan_to_num(end.arrival).max()) > 0:
            fine = mf.solve(problem, [1.05 * last], bins=1, tol=1e-3, workers=1)
            gap = late(end.arrival, mf.recovery(fine).time_to_overlap.values)
        wrong, runaways = wrong + (~right).sum(), runaways + end.runaway.sum()
        worst, share = max(worst, gap), max(share, gap / end.error if gap else 0)
        print(end.source, end.runaway, right, f"{gap:.1e} of {end.error:.1e}", flush=True)
    print(f"{wrong} wrong, {runaways} runaways; arrivals within {worst:.1e}, {share:.2f} of error")
    return not wrong and worst <= 3e-3 and share <= 1


def ode():
    """Figure 2b, whose second estimate waits for 20,000, and its τ_max."""
    problem = l1([0.2, 1], np.full((2, 2), 0.3), 0.001, 1e-7)
    ours, plain = (
        mf.staircase(p, [0.001, 0.005]) for p in (problem, problem.replace(regularizer=None))
    )
    gap, apart = late(ours.arrival_time, plain.arrival_time), abs(ours.tau_max - plain.tau_max)
    print(f"arrivals within {gap:.1e}; τ_max {ours.tau_max:.6f} ± {ours.tau_max_error:.0e}", end="")
    print(f" against {plain.tau_max:.6f}")
    return gap <= 3e-3 and apart <= ours.tau_max_error + plain.tau_max_error


def three(count=2):
    """The closures against the joint density."""
    rng, silent = np.random.default_rng(2), 0
    for _ in range(count):
        problem = drawn(rng, 3)
        joint = mf.competition(problem, method="joint", tol=0.02, workers=1)
        for method in "pairs", "marginals":
            ours = mf.competition(problem, method=method, workers=1)
            same = all((ours[name] == joint[name]).all() for name in ("final_source", "runaway"))
            gap = late(ours.arrival_time, joint.arrival_time) if same else np.inf
            silent += gap > ours.error + joint.error
            print(f"{method}: {gap:.1e} of {ours.error:.1e} + {joint.error:.1e}", flush=True)
    return not silent


def blocks():
    """Figure 4b's five blocks one at a time, and as one problem by the closure over pairs."""
    problem = l1(np.linspace(0.6, 1, 10), block_diag(*np.full((5, 2, 2), 0.45)), 0.01, 0.1)
    begin = time.process_time()
    stairs, passed = mf.staircase(problem, RATES, workers=1), True
    print(stairs.recovered.values, f"in {time.process_time() - begin:.0f} s", flush=True)
    for tau in 0.033, 0.01:
        passed &= as_one_problem(problem.replace(tau=tau), stairs.sel(tau=tau, drop=True))
    return passed


def as_one_problem(problem, alone):
    begin = time.process_time()
    whole = mf.competition(problem, method="pairs", workers=1)
    same = all(alone[name].equals(whole[name]) for name in ("final_source", "runaway"))
    gap, seconds = late(whole.arrival_time, alone.arrival_time), time.process_time() - begin
    print(f"τ = {problem.tau}: same {same}, arrivals within {gap:.1e}, {seconds:.0f} s", flush=True)
    return same and gap <= 3e-3


if __name__ == "__main__":
    warnings.simplefilter("ignore", mf.RunawayWarning)
    checks = {check.__name__: check for check in (random, strong, ode, three, blocks)}
    passed = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(passed))
