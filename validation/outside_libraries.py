"""scikit-learn and river against the cumulative penalty: python -m validation.outside_libraries

It needs the extra `learners`. Each library's coefficients go through `from_estimates`. `compare`
must accept them under the cumulative penalty and reject them under the plain one, and the share of
zeros must agree. Then each library runs on the very samples of a run of `simulate`.
"""

import sys
from pathlib import Path

import numpy as np
import river
import sklearn

import meanfield_pde as mf
from validation import learners
from validation.reference.draws import first_run

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "reference" / "cumulative"
OUTPUT = Path(__file__).parent / "output"

TIMES = [2, 10]
# The learner, its problem, n and the runs. river takes its samples as dictionaries, which is slow.
CHECKS = {
    "SGDRegressor": (learners.scikit_learn, "lasso", 1000, 32),
    "SGDClassifier": (learners.scikit_learn, "logistic-l1", 1000, 32),
    "river's LinearRegression": (learners.river, "lasso", 200, 16),
    "river's LogisticRegression": (learners.river, "logistic-l1", 200, 16),
}
STANDARD_ERRORS = 3.0  # for the share of zeros, at eight times in all
ROUNDING = 1e-10


def against_the_theory(name: str) -> list[str]:
    """Print how a library's runs compare with both theories, and return what failed."""
    learner, file, n, count = CHECKS[name]
    problem = mf.load_problem(REFERENCE / f"{file}.toml")
    plain = problem.replace({"regularizer.cumulative": False})
    X, U = learners.snapshots(learner, problem, TIMES, n, count, seed=list(CHECKS).index(name))
    runs, theory = mf.from_estimates(problem, X, U, TIMES), mf.solve(problem, TIMES)
    judged, other = mf.compare(theory, runs), mf.solve(plain, TIMES)
    rejections = [mf.compare(other, r) for r in (runs, mf.from_estimates(plain, X, U, TIMES))]

    print(f"{name} on {file}, n = {n}, {count} runs: its mean ± standard error (the theory)")
    for time in TIMES:
        at = judged.sel(time=time)
        zeros = at.zero_share, at.zero_standard_error, at.zero_share - at.zero_difference
        columns = {"zeros": zeros}
        for moment in "Q", "second_moment":
            found, limit = (result[moment].sel(time=time).values for result in (runs, theory))
            columns[moment] = found.mean(), found.std(ddof=1) / count**0.5, limit.item()
        cells = (f"{key} {a:.4f} ± {b:.4f} ({c:.4f})" for key, (a, b, c) in columns.items())
        print(f"  t = {time:2}", *cells, sep="   ")
    print(f"  cumulative: {judged.verdict}\n  plain: {rejections[1].verdict}")
    figure = mf.plot.marginals(theory, runs, title=name)
    figure.savefig(OUTPUT / f"{learner.__name__}-{file}.png", dpi=150)
    checks = {
        "is rejected under the cumulative penalty": judged.agrees.all(),
        "is accepted under the plain penalty": not any(each.agrees.any() for each in rejections),
        "has another share of zeros": (
            abs(judged.zero_difference) < STANDARD_ERRORS * judged.zero_standard_error
        ).all(),
    }
    return [f"{name} {fault}" for fault, holds in checks.items() if not holds]


def against_the_simulator(name: str, n: int = 200, time: float = 5) -> list[str]:
    """Print how far a library ends from `simulate` on the same samples, and return what failed."""
    learner, file, *_ = CHECKS[name]
    problem = mf.load_problem(REFERENCE / f"{file}.toml")
    result = mf.simulate(problem, [time], n=n, runs=1)
    U, ours = result.state_components.values, result.state_estimates.values[0, 0]
    Y, noise = first_run(problem, U, round(n * time))
    samples = Y / n**0.5
    theirs = learner(problem, samples, learners.labels(problem, samples @ U[:, 0], noise))
    gap, zeros = abs(theirs - ours).max(), np.count_nonzero(ours == 0)
    print(f"  on the samples of simulate: largest gap {gap:.1e}, and {zeros} of {n} are zeros")
    is_same = gap < ROUNDING and np.array_equal(theirs == 0, ours == 0)
    return [] if is_same else [f"{name} is not the algorithm of simulate"]


def main() -> None:
    print(f"scikit-learn {sklearn.__version__}, river {river.__version__}")
    OUTPUT.mkdir(exist_ok=True)
    faults = []
    for name in CHECKS:
        faults += against_the_theory(name) + against_the_simulator(name)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
