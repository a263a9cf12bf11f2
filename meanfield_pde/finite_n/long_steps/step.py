"""One step of dX = b(X) dt + noise, with b = A X + B U − c φ(X), by Hermite and Simpson's rule:

    X* = orthogonalize(X + dt b(X + dt b₀/2 + ξ/2) + ξ)        b₀ = b(X),  b₁ = b(X*)
    X½ = (X + X*)/2 + dt (b₀ − b₁)/8
    X  ← orthogonalize(X + dt (b₀ + 4 b(X½) + b₁)/6 + ξ)

Only φ needs a pass over the coordinates, so it is evaluated at X and X* alone. The coordinates' law
is then of third order in dt without a penalty, and of second order in the penalty.

ξ is drawn at the overlaps that the drift alone would give halfway. They are known before the draw,
so its mean stays 0. It passes through the orthogonalization, as SGD's noise does, and so brings
about the O(1/n) terms of the drift.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.factors import cholesky
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.noise import Noise
from meanfield_pde.finite_n.long_steps.span import (
    ESTIMATES,
    PENALTY,
    PREDICTED_PENALTY,
    Moments,
    Span,
)


class Interval(NamedTuple):
    """Each run's step: its first sample, how many it has, and their time (run, 1, 1)."""

    first: Integers
    samples: Integers
    dt: Floats

    @classmethod
    def of(cls, first: Integers, samples: Integers, n: int) -> "Interval":
        return cls(first, samples, (samples / n)[:, None, None])

    @property
    def middle(self) -> Integers:
        return self.first + (self.samples - 1) // 2


class Stepped(NamedTuple):
    after: Field  # at the new X, for the next sample
    bend: Floats  # of Q: how far it lies halfway from the line between its ends
    slopes: Floats  # (run, k): |φ(X*) − φ(X)| / |X* − X|


def halfway(dynamics: Dynamics, here: Field, interval: Interval) -> Field:
    """Where the drift alone would take Q."""
    velocity = here.A @ here.Q + here.B - here.c[..., None] * here.pull
    moments = Moments(here.Q + interval.dt / 2 * velocity, here.R, here.pull)
    return dynamics.field(moments, interval.middle)


def long_step(
    dynamics: Dynamics, span: Span, here: Field, guess: Field, noise: Noise, interval: Interval
) -> Stepped:
    """Move the span's X, whose field is `here`. The `noise` was drawn for the field `guess`."""
    space, dt, end = span.space, interval.dt, interval.first + interval.samples
    X, phi, predicted_phi = (space.weights[b] for b in (ESTIMATES, PENALTY, PREDICTED_PENALTY))

    def drift(field: Field, X: Floats, phi: Floats) -> Floats:
        b = field.A @ X - field.c[..., None] * phi
        b[..., : space.p] += field.B
        return np.asarray(b)

    first, shaken = drift(here, X, phi), X + noise.whole
    predictor = shaken + dt * drift(guess, (X + shaken + dt * first) / 2, phi)
    predictor = span.orthogonalized(predictor)
    there = dynamics.field(span.predict(predictor), end - 1)
    last = drift(there, predictor, predicted_phi)

    bend = dt / 8 * (first - last)
    Q_bend = bend @ span.gram[..., : space.p]
    moments = Moments((here.Q + there.Q) / 2 + Q_bend, (here.R + there.R) / 2, here.pull)
    middle = dynamics.field(moments, interval.middle)
    between = drift(middle, (X + predictor) / 2 + bend, (phi + predicted_phi) / 2)
    rescaling = cholesky(_effective_diffusion(here, middle, there, dt), 0.0)[0] @ noise.whitening
    moved = shaken + dt / 6 * (first + 4 * between + last) + rescaling @ noise.own - noise.own

    slopes = _slopes(span, predicted_phi - phi, predictor - X)
    span.settle(span.orthogonalized(moved))
    return Stepped(dynamics.field(span.moments(), end), Q_bend, slopes)


def _effective_diffusion(here: Field, middle: Field, there: Field, dt: Floats) -> Floats:
    """The D at which noise that is spread evenly over the step leaves the true covariance.

    That is ∫ exp(A (dt − s)) 2 D(s) exp(Aᵀ (dt − s)) ds, matched to third order. It depends on the
    shared noise, so it may scale only the coordinates' own.
    """
    Z = dt * middle.A
    skew = Z @ (middle.D @ Z.mT / 2 + here.D - there.D)
    return np.asarray((here.D + 4 * middle.D + there.D) / 6 + (skew + skew.mT) / 12)


def _slopes(span: Span, rise: Floats, run: Floats) -> Floats:
    if not span.space.problem.regularizer:
        return np.zeros(run.shape[:2])
    rise, run = (((gap @ span.gram) * gap).sum(2) for gap in (rise, run))
    return np.asarray(np.sqrt(np.maximum(rise, 0) / np.maximum(run, np.finfo(float).eps)))
