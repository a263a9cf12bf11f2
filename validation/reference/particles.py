"""McKean–Vlasov particles for any number of estimates: a method unlike the package's.

    dx = (A x + B u − τ φ(x)) dt + L dW,    L Lᵀ = τ² C,    with Q and R read off the particles

The steps are Heun's, of weak order 2, or 3/2 where φ jumps. Within each atom the increments are
made exactly white, and uncorrelated with 1, u and x, which takes the leading sampling error out of
Q. Of the package, only the `Problem` is used.
"""

from typing import NamedTuple

import numpy as np

import meanfield_pde as mf
from validation.reference import particle_kernels as kernels
from validation.reference.many_sources import coefficients_of
from validation.reference.particle_kernels import LANES
from validation.reference.schedules import value_at
from validation.reference.solution import Array, Marginals

STARTS = {
    "gaussian": lambda rng, size: rng.standard_normal(size, "f4"),
    "uniform": lambda rng, size: rng.uniform(-1, 1, size),
    "laplace": lambda rng, size: rng.laplace(size=size),
}


class Cloud:
    """About `count` particles in groups: one for each atom, or one for all the rows of a law."""

    def __init__(self, problem: mf.Problem, count: int, seed: int | list[int]) -> None:
        self.k, self.tau, self.coefficients = (
            problem.k,
            problem.to_dict()["tau"],
            coefficients_of(problem),
        )
        self.time = 0.0
        self.rng = np.random.default_rng(seed)
        self.strength, self.penalty = 0.0, (0, 1.0)
        if penalty := problem.regularizer:
            self.strength = penalty.strength
            self.penalty = kernels.PENALTIES.index(penalty.kind), float(penalty.scale)
        features = self._share_out(problem, count)
        k, start = self.k, problem.initial
        self.blocks = np.zeros((len(features), 3 * k + features.shape[1], LANES), "f4")
        self.blocks[:, 3 * k :] = features
        self.blocks[:, 2 * k : 3 * k] = STARTS[start.shape](self.rng, (len(features), k, LANES))
        rows = self.blocks[:, 2 * k :]
        products = self._zeros(rows.shape[1], rows.shape[1])
        np.add.at(products, self.groups, rows @ rows.mT)
        maps = start.spread @ self._whitening(products, slice(0, k))
        maps[..., k:] += start.overlap @ self.to_u
        self.Q, self.R = self._stage(maps, k, k, np.zeros(k))

    def step(self, dt: float, draws: int = 1) -> None:
        """With two `draws`, the noise is that of two half steps from the same seed.

        τ is that of the step's middle, so a jump must lie between two steps.
        """
        middle, self.time = self.time + dt / 2, self.time + dt
        k, blocks, eye = self.k, self.blocks, np.eye(self.k)
        seeds = self.rng.integers(2**62, size=(draws, len(blocks)))
        products = self._zeros(blocks.shape[1] - k, blocks.shape[1] - k)
        kernels.draw(blocks, self.groups, k, seeds, products)
        dW = dt**0.5 * self._whitening(products, slice(k, 2 * k))

        def euler(Q: Array, R: Array) -> tuple[Array, Array]:
            """Its linear part, as a matrix for the point it starts from and a map of [X, Z, f]."""
            A, B, noise = self.coefficients(Q, R, middle)
            maps = np.linalg.cholesky(noise + 1e-40 * eye) @ dW  # τ may be 0
            maps[..., 2 * k :] += dt * B @ self.to_u
            return eye + dt * A, maps

        pull = dt * value_at(self.tau, middle, k) * self.strength
        own, maps = euler(self.Q, self.R)
        maps[..., :k] += own
        own, maps = euler(*self._stage(maps, k, 0, pull))
        maps[..., :k] += eye  # Heun's step is the mean of X and of Euler's step from Y
        maps = np.concatenate([np.broadcast_to(own, (len(maps), k, k)), maps], axis=-1)
        self.Q, self.R = self._stage(maps / 2, 0, k, pull / 2)

    def masses(self, edges: Array) -> Array:
        """(estimate, atom, bin), given the atom or the class."""
        width, sizes = np.ptp(edges) / (len(edges) - 1), self.class_sizes
        if not np.allclose(np.diff(edges), width):
            raise ValueError("The bins must be even.")
        counts = np.zeros((self.k, len(sizes), len(edges) - 1))
        kernels.histogram(self.blocks, self.labels, float(edges[0]), width, counts)
        return counts / sizes[:, None]

    def _share_out(self, problem: mf.Problem, count: int) -> Array:
        """Set up the groups, and return the features f (block, feature, lane), with u = to_u f."""
        prior = problem.prior
        weights = np.ones(1) if prior.law else prior.weights
        blocks = np.maximum(np.round(count * weights / LANES), 1).astype(int)
        self.groups = np.repeat(np.arange(len(weights)), blocks)
        self.sizes, self.weights = LANES * blocks, weights
        features = np.ones((blocks.sum(), 1, LANES))
        if prior.law:
            u, labels, _ = prior.law.draw(int(self.sizes[0]), self.rng)
            features = np.concatenate([u.reshape(-1, LANES, problem.p).mT, features], axis=1)
            self.to_u = np.eye(problem.p, problem.p + 1)[None]
        else:
            labels, self.to_u = np.repeat(self.groups, LANES), prior.atoms[..., None]
        self.labels = labels.reshape(-1, LANES).astype(np.int32)
        self.class_sizes = np.maximum(np.bincount(labels, minlength=len(prior.weights)), 1)
        return features

    def _whitening(self, products: Array, noise: slice) -> Array:
        """For each group, the map from some rows to the `noise` among them, matched in moments."""
        gram = products / self.sizes[:, None, None]
        others = np.delete(np.arange(gram.shape[1]), noise)
        # The ridge is for rows that depend on each other, as in a start without spread.
        known = gram[:, others[:, None], others] + 1e-5 * np.eye(len(others))
        residual = self._zeros(self.k, gram.shape[1])
        residual[..., noise] = np.eye(self.k)
        residual[..., others] = -np.linalg.solve(known, gram[:, others, noise]).mT
        return np.linalg.solve(np.linalg.cholesky(residual @ gram @ residual.mT), residual)

    def _stage(self, maps: Array, source: int, target: int, pull: Array) -> tuple[Array, Array]:
        """Move the particles, and return their Q and R."""
        k, maps = self.k, np.ascontiguousarray(maps, "f4")
        sums = self._zeros(k, self.blocks.shape[1] - 2 * k)
        kernels.stage(
            self.blocks, self.groups, maps, source, target, pull.astype("f4"), *self.penalty, sums
        )
        sums *= (self.weights / self.sizes)[:, None, None]
        return (sums[..., k:] @ self.to_u.mT).sum(0), self.strength * sums[..., :k].sum(0)

    def _zeros(self, *shape: int) -> Array:
        return np.zeros((len(self.weights), *shape))


def run(
    problem: mf.Problem,
    times: Array,
    edges: Array,
    count: int,
    steps: int,
    seed: int | list[int] = 0,
    halved: bool = False,
) -> Marginals:
    """One cloud, in about so many steps, or in half as many along the same Brownian paths."""
    cloud, draws, out = Cloud(problem, count, seed), 1 + halved, []
    for span in np.diff(times, prepend=0):
        own = 2 * int(np.ceil(steps * span / times[-1] / 2)) // draws if span else 0
        for _ in range(own):
            cloud.step(span / own, draws)
        out.append((cloud.Q, cloud.R, cloud.masses(edges)))
    return Marginals(*map(np.array, zip(*out, strict=True)))


class Estimate(NamedTuple):
    """A solution, and what it may be off by in each of `Marginals.gaps` (time, measure)."""

    solution: Marginals
    sampling: Array
    stepping: Array

    @property
    def uncertainty(self) -> Array:
        return self.sampling + self.stepping


def particles(
    problem: mf.Problem,
    times: Array,
    edges: Array,
    count: int,
    steps: int,
    seed: int = 0,
    clouds: int = 8,
) -> Estimate:
    """The mean of independent clouds, with `count` particles in all.

    `sampling` is the 95th percentile of a multiplier bootstrap over the clouds. `stepping` comes
    from the first cloud's distance to itself in half the steps, at the order 3/2.
    """
    weights, settings = problem.prior.weights, (problem, times, edges, count // clouds, steps)
    runs = [run(*settings, [seed, index]) for index in range(clouds)]
    stacks = [np.array(stack) for stack in zip(*runs, strict=True)]
    mean = Marginals(*(stack.mean(0) for stack in stacks))
    multipliers = np.random.default_rng(seed).standard_normal((200, clouds))
    multipliers -= multipliers.mean(1, keepdims=True)
    shares = 1 / clouds + multipliers / (clouds * (clouds - 1)) ** 0.5
    gaps = [mean.gaps(Marginals(*(np.tensordot(s, x, 1) for x in stacks)), weights) for s in shares]
    stepping = runs[0].gaps(run(*settings, [seed, 0], halved=True), weights) / (2**1.5 - 1)
    return Estimate(mean, np.quantile(gaps, 0.95, axis=0), stepping)
