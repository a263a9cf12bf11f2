"""The rows that a step's estimates are sums of, and their Gram matrix.

    V = [U; X; φ(X); G; φ(X*)]

G is the step's white noise and X* its predictor. An estimate is given by its weights w, as w V, so
its overlaps and its orthogonalization need only V Vᵀ/n, and no pass over the coordinates.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.vectors import aligned_zeros
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.finite_n.long_steps.kernels.matrices import orthogonalizer, outside_root
from meanfield_pde.finite_n.long_steps.kernels.rows import (
    combine_and_measure,
    fill_gaussians,
    tiles_for,
)
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.generator import RandomKeys
from meanfield_pde.sgd.nonlinearities import IN_PYTHON, Form, penalty_form
from meanfield_pde.sgd.tiles import TILE

ESTIMATES, PENALTY, WHITE_NOISE, PREDICTED_PENALTY = BLOCKS = range(4)  # of k rows each, after U

QAndR = tuple[Floats, Floats]  # Q, and R with φ at unit strength

_NOWHERE = -1


class Space:
    """The coordinates that the runs keep: all n, or without U the few that a step can reach.

    Without a penalty every basis is as good as another. So the reduced method takes U = √n [I, 0],
    and before each step turns the rest until X = √n [Q, S, 0].
    """

    def __init__(self, problem: Problem, n: int, U: Floats | None) -> None:
        self.problem, self.n, self.k, self.p = problem, n, problem.k, problem.p
        self.constraint = Constraint.of(problem)
        if U is None:  # a pilot takes two steps between turns, and each adds k directions
            U = math.sqrt(n) * np.eye(min(n, self.p + 3 * self.k), self.p)
        self.kept, self.tiles = len(U), tiles_for(len(U))
        self.U = aligned_zeros(self.p, self.tiles, TILE)
        self.U.reshape(self.p, -1)[:, : self.kept] = U.T
        identity = np.eye(self.p + len(BLOCKS) * self.k)
        # The weights of each block itself.
        self.X, self.phi, self.G, self.predicted_phi = (identity[self.columns(b)] for b in BLOCKS)
        phi = problem.regularizer
        self.penalty = Form(IN_PYTHON) if phi and phi.function else penalty_form(problem)

    def columns(self, block: int) -> slice:
        """Return the columns of this block among the weights."""
        return slice(self.p + block * self.k, self.p + (block + 1) * self.k)


class Span:
    """V for a group of runs. Only those that are `chosen` take part in what is asked of it."""

    def __init__(self, space: Space, X: Floats) -> None:
        """Start from the estimates X (run, k, coordinate)."""
        self.space, (runs, k, _) = space, X.shape
        self._rows = aligned_zeros(runs, len(BLOCKS) * k, space.tiles, TILE)
        self._flat = self._rows.reshape(runs, len(BLOCKS), k, -1)
        self._flat[:, ESTIMATES, :, : X.shape[2]] = X
        self.choose_all()

    def choose_all(self) -> None:
        space, self._slots = self.space, np.arange(len(self._rows))
        size = space.p + self._rows.shape[1]
        self.gram = np.tile(np.eye(size), (len(self._slots), 1, 1))
        self.move_to(self.gram[:, space.columns(ESTIMATES)].copy())

    def choose(self, among_chosen: Integers) -> None:
        self._slots, self.gram = self._slots[among_chosen], self.gram[among_chosen]

    def estimates(self) -> Floats:
        """Return a view of X, for all the runs."""
        return self._flat[:, ESTIMATES, :, : self.space.kept]

    def orthogonalized(self, weights: Floats) -> Floats:
        return orthogonalizer(weights @ self.gram @ weights.mT, self.space.constraint) @ weights

    def predict(self, weights: Floats) -> QAndR:
        """Take X* = weights · V, of which only φ(X*) is stored."""
        if self.space.problem.regularizer:
            last = range(PREDICTED_PENALTY, len(BLOCKS))
            self._store(weights[..., : -self.space.k], _NOWHERE, PREDICTED_PENALTY, last)
        return self._moments(weights @ self.gram, PREDICTED_PENALTY)

    def penalty_slopes(self, predictor: Floats) -> Floats:
        """Return |φ(X*) − φ(X)| / |X* − X| for each estimate, once X* has been predicted."""
        space = self.space
        if not space.problem.regularizer:
            return np.zeros(predictor.shape[:2])
        gaps = space.predicted_phi - space.phi, predictor - space.X
        rise, run = (((gap @ self.gram) * gap).sum(2) for gap in gaps)
        return np.asarray(np.sqrt(np.maximum(rise, 0) / np.maximum(run, np.finfo(float).eps)))

    def move_to(self, weights: Floats) -> None:
        """Take X = weights · V."""
        self._store(weights, ESTIMATES, PENALTY, range(ESTIMATES, WHITE_NOISE))

    def moments(self) -> QAndR:
        return self._moments(self.gram[:, self.space.columns(ESTIMATES)], PENALTY)

    def turn(self) -> None:
        """Make room for new directions, if not all the coordinates are kept."""
        if self.space.kept < self.space.n:
            Q = self.moments()[0]
            frame = np.concatenate([Q, outside_root(Q)], axis=2)
            self._flat[:, ESTIMATES][self._slots] = 0
            self._flat[:, ESTIMATES][self._slots, :, : frame.shape[2]] = self.space.n**0.5 * frame

    def draw_white(self, keys: RandomKeys, steps_since_turn: int) -> None:
        """Draw G. Among coordinates that are not kept, any new directions will do."""
        space, k, G = self.space, self.space.k, self._flat[:, WHITE_NOISE]
        if space.kept < space.n:
            used = space.p + k + steps_since_turn * k
            G[..., : space.kept] = math.sqrt(space.n) * np.eye(k, space.kept, used)
        else:
            first, tiles = WHITE_NOISE * k, np.full(len(keys), space.tiles)
            fill_gaussians(self._rows, self._slots, first, first + k, keys, tiles)
            G[..., space.kept :] = 0
        self._measure(range(WHITE_NOISE, WHITE_NOISE + 1))

    def take_noise(self, weights: Floats, other: "Span", is_added: bool) -> None:
        """Make G the sum that `weights` give in the `other` span, or add that to it."""
        block = PREDICTED_PENALTY if is_added else WHITE_NOISE  # which is free until the step
        self._pass(weights[..., : -self.space.k], (block, _NOWHERE), range(0), other)
        if is_added:
            self._flat[:, WHITE_NOISE] += self._flat[:, block]
            self._measure(range(WHITE_NOISE, WHITE_NOISE + 1))

    def _store(self, weights: Floats, x_block: int, phi_block: int, measured: range) -> None:
        space, phi = self.space, self.space.problem.regularizer
        if not phi or space.penalty.code != IN_PYTHON:
            self._pass(weights, (x_block, phi_block if phi else _NOWHERE), measured, self)
            return
        x_block = phi_block if x_block == _NOWHERE else x_block
        self._pass(weights, (x_block, _NOWHERE), range(0), self)
        for rows in (self._flat[slot, :, :, : space.kept] for slot in self._slots):
            rows[phi_block] = phi.at_unit_strength(rows[x_block].flatten()).reshape(space.k, -1)
        self._measure(measured)

    def _measure(self, blocks: range) -> None:
        self._pass(np.zeros((len(self._slots), 0, 0)), (_NOWHERE, _NOWHERE), blocks, self)

    def _pass(self, weights: Floats, targets: tuple[int, int], measured: range, of: "Span") -> None:
        """Run `combine_and_measure` over the coordinates, with its rows given as blocks."""
        space, k = self.space, self.space.k
        first, last = measured.start * k, measured.stop * k
        products = combine_and_measure(
            space.U,
            of._rows,  # noqa: SLF001
            self._slots,
            np.ascontiguousarray(weights),
            self._rows,
            (targets[0] * k, targets[1] * k),
            (space.penalty.code, space.penalty.address, space.kept),
            (first, last),
        )
        products /= space.n
        rows, columns = slice(space.p + first, space.p + last), slice(space.p + last)
        self.gram[:, rows, columns], self.gram[:, columns, rows] = products, products.mT

    def _moments(self, with_V: Floats, block: int) -> QAndR:
        return with_V[..., : self.space.p].copy(), with_V[..., self.space.columns(block)].copy()
