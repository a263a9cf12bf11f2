"""An optimizer that others wrote, against both gradients: python -m validation.geoopt_check

It needs the extra `geoopt`. The problem is `competition-l1`. On W = Xᵀ/√n, with orthonormal
columns, its step is that of the rate τ/n on the loss Σ (Wᵀy)⁴/4 + (λ/√n) Σ |W|. geoopt projects the
gradient onto the tangent space and retracts by QR, so the runs must agree with the theory of
`gradient = "tangent"`, and disagree with that of "euclidean".
"""

from pathlib import Path

import geoopt
import numpy as np
import torch

import meanfield_pde as mf

PROBLEM = Path(__file__).parents[1] / "tests" / "data" / "reference" / "competition-l1.toml"
OUTPUT = Path(__file__).parent / "output"

N, RUNS, SEED = 400, 16, 0
TIMES = [0, 5, 10, 20, 40, 70, 100]


def components_and_start(problem: mf.Problem, rng: np.random.Generator):
    """U (n, p) and W (run, n, k), both with orthonormal columns."""
    rows = np.rint(N * problem.prior.weights).astype(int)
    U = rng.permutation(np.repeat(problem.prior.atoms, rows, axis=0)) / N**0.5
    noise = rng.standard_normal((RUNS, N, problem.k))
    Z = np.linalg.qr(noise - U @ (U.T @ noise))[0]
    W = U @ problem.initial.overlap.T + Z @ problem.initial.spread
    return torch.tensor(U, dtype=torch.float32), torch.tensor(W, dtype=torch.float32)


def snapshots(problem: mf.Problem, U, W, rng: np.random.Generator):
    """W at each of the times. The runs are a batch of independent matrices."""
    W = geoopt.ManifoldParameter(W, manifold=geoopt.Stiefel(canonical=False))
    optimizer = geoopt.optim.RiemannianSGD([W], lr=problem.tau / N)
    penalty = problem.regularizer.strength / N**0.5
    for steps in np.diff(TIMES, prepend=0) * N:
        sources = np.stack([source.sample(rng, (steps, RUNS, 1)) for source in problem.sources], -1)
        for c in torch.tensor(sources, dtype=torch.float32):
            noise = torch.randn(RUNS, 1, N)
            y = noise + (c - noise @ U) @ U.T
            optimizer.zero_grad()
            (((y @ W) ** 4).sum() / 4 + penalty * W.abs().sum()).backward()
            optimizer.step()
        yield W.detach().clone()


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    rng = np.random.default_rng(SEED)
    problem = mf.load_problem(PROBLEM).replace(gradient="tangent")
    U, W = components_and_start(problem, rng)
    X = torch.stack(list(snapshots(problem, U, W, rng)), dim=1).mT
    runs = mf.from_estimates(problem, X, U, TIMES)

    theories = {g: mf.solve(problem.replace(gradient=g), TIMES) for g in ("tangent", "euclidean")}
    judged = {gradient: mf.compare(pde, runs) for gradient, pde in theories.items()}
    print(f"geoopt {geoopt.__version__}, torch {torch.__version__}, n = {N}, {RUNS} runs")
    print("   t  Q21 of geoopt     tangent  euclidean")
    for time in TIMES[1:]:
        found, *predicted = (
            result.Q.sel(time=time, estimate=2, source=1).values
            for result in (runs, *theories.values())
        )
        error = found.std(ddof=1) / RUNS**0.5
        print(f"{time:4}  {found.mean():.4f} ± {error:.4f}", *(f"{Q:9.4f}" for Q in predicted))
    for gradient, result in judged.items():
        print(f"{gradient}: {result.verdict}")
        print(f"  Q_distance {result.Q_distance.max():.1f}, of a limit {result.Q_limit.max():.1f}")
    OUTPUT.mkdir(exist_ok=True)
    figure = mf.plot.overlaps(theories, {"tangent": runs}, title="geoopt's RiemannianSGD")
    figure.savefig(OUTPUT / "geoopt_check.png", dpi=150)
    assert judged["tangent"].agrees.all(), "geoopt does not follow the tangent gradient's theory"
    assert not judged["euclidean"].agrees.all(), "the check cannot tell the two gradients apart"


if __name__ == "__main__":
    main()
