"""The rows that a step's estimates are sums of, and their Gram matrix.

    V = [U; X; φ(X); G; φ(X*)]

G is the step's white noise and X* its predictor. An estimate is given by its weights w, as w V, so
its overlaps and its orthogonalization need only V Vᵀ/n, and no pass over the coordinates.
"""

import math
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.factors import orthogonalizer, outside_root
from meanfield_pde.finite_n.long_steps.row_kernels import combine, fill_white, products, tiles_for
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.generator import Keys
from meanfield_pde.sgd.nonlinearities import GIVEN, penalty_form
from meanfield_pde.sgd.tiles import TILE, aligned_zeros

ESTIMATES, PENALTY, NOISE, PREDICTED_PENALTY = BLOCKS = range(4)  # of k rows each, after U

_NO_PHI = 0, 1.0


class Moments(NamedTuple):
    """X Uᵀ/n, X φᵀ/n and φ Uᵀ/n, with φ at unit strength."""

    Q: Floats
    R: Floats
    pull: Floats


class Space:
    """The coordinates that the runs keep: all n, or without U the few that a step can reach.

    Without a penalty every basis is as good as another. So the reduced method takes U = √n [I, 0],
    and before each step turns the rest until X = √n [Q, S, 0].
    """

    def __init__(self, problem: Problem, n: int, U: Floats | None) -> None:
        self.problem, self.n, self.k, self.p = problem, n, problem.k, problem.p
        if U is None:  # a pilot takes two steps between turns, and each adds k directions
            U = math.sqrt(n) * np.eye(min(n, self.p + 3 * self.k), self.p)
        self.kept, self.tiles = len(U), tiles_for(len(U))
        self.U = aligned_zeros(self.p, self.tiles, TILE)
        self.U.reshape(self.p, -1)[:, : self.kept] = U.T
        identity = np.eye(self.p + len(BLOCKS) * self.k)
        self.weights = [identity[self.columns(block)] for block in BLOCKS]  # of each block itself
        phi = problem.regularizer
        self.penalty = GIVEN if phi and phi.function else penalty_form(problem).code

    def columns(self, block: int) -> slice:
        """Of this block, among the weights."""
        return slice(self.p + block * self.k, self.p + (block + 1) * self.k)


class Span:
    """V for a group of runs. Only those that are `chosen` take part in what is asked of it."""

    def __init__(self, space: Space, X: Floats) -> None:
        """X is (run, k, coordinate)."""
        self.space, (runs, k, _) = space, X.shape
        self._rows = aligned_zeros(runs, len(BLOCKS) * k, space.tiles, TILE)
        self._flat = self._rows.reshape(runs, len(BLOCKS), k, -1)
        self._flat[:, ESTIMATES, :, : X.shape[2]] = X
        self.choose_all()

    def choose_all(self) -> None:
        space, self._slots = self.space, np.arange(len(self._rows))
        size = space.p + self._rows.shape[1]
        self.gram = np.tile(np.eye(size), (len(self._slots), 1, 1))
        self.settle(self.gram[:, space.columns(ESTIMATES)].copy())

    def choose(self, among_chosen: Integers) -> None:
        self._slots, self.gram = self._slots[among_chosen], self.gram[among_chosen]

    def estimates(self) -> Floats:
        """X of all the runs, as a view."""
        return self._flat[:, ESTIMATES, :, : self.space.kept]

    def orthogonalized(self, weights: Floats) -> Floats:
        lowdin = self.space.problem.orthogonalization == "lowdin"
        return orthogonalizer(weights @ self.gram @ weights.mT, lowdin) @ weights

    def predict(self, weights: Floats) -> Moments:
        """Take X* = weights · V, of which only φ(X*) is stored."""
        if self.space.problem.regularizer:
            self._combine(weights[..., : -self.space.k], -1, PREDICTED_PENALTY)
            self._measure(PREDICTED_PENALTY, PREDICTED_PENALTY)
        return self._moments(weights @ self.gram, PREDICTED_PENALTY)

    def settle(self, weights: Floats) -> None:
        """Take X = weights · V."""
        self._combine(weights, ESTIMATES, PENALTY)
        self._measure(ESTIMATES, PENALTY)

    def moments(self) -> Moments:
        return self._moments(self.gram[:, self.space.columns(ESTIMATES)], PENALTY)

    def turn(self) -> None:
        """Make room for new directions, if not all the coordinates are kept."""
        if self.space.kept < self.space.n:
            Q = self.moments().Q
            frame = np.concatenate([Q, outside_root(Q)[0]], axis=2)
            self._flat[:, ESTIMATES][self._slots] = 0
            self._flat[:, ESTIMATES][self._slots, :, : frame.shape[2]] = self.space.n**0.5 * frame

    def draw_white(self, keys: Keys, steps_since_turn: int) -> None:
        """Draw G."""
        space, k = self.space, self.space.k
        tiles = np.full(len(keys), space.tiles)
        fill_white(self._rows, self._slots, keys, tiles, NOISE * k, (NOISE + 1) * k)
        G, end = self._flat[:, NOISE], space.kept
        if space.kept < space.n:
            used = space.p + k + steps_since_turn * k
            end, normals = used + k, G[self._slots, :, used : used + k]
            G[self._slots, :, used:end] = _bartlett(normals, space.n - used)
        G[..., end:] = 0
        self._measure(NOISE, NOISE)

    def take_noise(self, weights: Floats, other: "Span", is_added: bool) -> None:
        """Make G the sum that `weights` give in the `other` span, or add that to it."""
        space, k = self.space, self.space.k
        block = PREDICTED_PENALTY if is_added else NOISE  # which is free until the step
        weights = np.ascontiguousarray(weights[..., :-k])
        combine(space.U, other._rows, self._slots, weights, self._rows, block * k, -1, _NO_PHI)  # noqa: SLF001
        if is_added:
            self._flat[:, NOISE] += self._flat[:, block]
            self._measure(NOISE, NOISE)

    def _combine(self, weights: Floats, x_block: int, phi_block: int) -> None:
        space, k, phi = self.space, self.space.k, self.space.problem.regularizer
        arguments = space.U, self._rows, self._slots, np.ascontiguousarray(weights), self._rows
        if phi and space.penalty != GIVEN:
            combine(*arguments, x_block * k, phi_block * k, (space.penalty, 1 / phi.scale))
            return
        block = phi_block if x_block < 0 else x_block
        combine(*arguments, block * k, -1, _NO_PHI)
        for rows in (self._flat[slot, :, :, : space.kept] for slot in self._slots) if phi else ():
            rows[phi_block] = phi.at_unit_strength(rows[block].flatten()).reshape(k, -1)

    def _measure(self, first_block: int, last_block: int) -> None:
        space = self.space
        first, last = first_block * space.k, (last_block + 1) * space.k
        new = products(space.U, self._rows, self._slots, first, last) / space.n
        rows, columns = slice(space.p + first, space.p + last), slice(space.p + last)
        self.gram[:, rows, columns], self.gram[:, columns, rows] = new, new.mT

    def _moments(self, with_V: Floats, block: int) -> Moments:
        phi, p = self.space.columns(block), self.space.p
        return Moments(
            with_V[..., :p].copy(), with_V[..., phi].copy(), self.gram[:, phi, :p].copy()
        )


def _bartlett(normals: Floats, coordinates: int) -> Floats:
    """A triangle (run, k, k) whose Gram matrix is that of so many coordinates of white noise.

    The χ² on its diagonal is Wilson and Hilferty's cube of a normal.
    """
    k = normals.shape[1]
    freedom = coordinates - np.arange(k)
    root = 1 - 2 / (9 * freedom) + normals.diagonal(0, 1, 2) * np.sqrt(2 / (9 * freedom))
    diagonal = np.sqrt(freedom * np.maximum(root * root * root, 0))
    return np.asarray(normals * np.tri(k, k, -1) + diagonal[..., None] * np.eye(k))
