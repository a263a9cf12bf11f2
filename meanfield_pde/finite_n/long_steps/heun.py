"""One step of Heun's method, for dX = b(X) dt + noise with b = A X + B U − c φ(X):

    X* = orthogonalize(X + dt b(X) + ξ)        X ← orthogonalize(X + dt (b(X) + b(X*))/2 + ξ)

ξ is drawn at the overlaps that the drift alone would give halfway. They are known before the draw,
so its mean stays 0, and the coordinates' law is of second order in dt. The noise passes through the
orthogonalization, as SGD's does, and so brings about the O(1/n) terms of the drift.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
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


class Stepped(NamedTuple):
    predicted: Field  # at X*
    after: Field  # at the new X, for the next sample
    slopes: Floats  # (run, k): |φ(X*) − φ(X)| / |X* − X|


def halfway(dynamics: Dynamics, here: Field, interval: Interval) -> Field:
    moments = Moments(here.Q + interval.dt / 2 * here.velocity(), here.R, here.pull)
    return dynamics.field(moments, interval.first + (interval.samples - 1) // 2)


def heun_step(
    dynamics: Dynamics, span: Span, here: Field, noise: Floats, interval: Interval
) -> Stepped:
    """Move the span's X, whose field is `here`. `noise` has the weights of ξ."""
    space, dt, end = span.space, interval.dt, interval.first + interval.samples
    identity = np.eye(noise.shape[2])
    X, phi, predicted_phi = (
        identity[space.columns(block)] for block in (ESTIMATES, PENALTY, PREDICTED_PENALTY)
    )

    def drift(field: Field, X: Floats, phi: Floats) -> Floats:
        b = field.A @ X - field.c[..., None] * phi
        b[..., : space.p] += field.B
        return np.asarray(b)

    half = dt / 2 * drift(here, X, phi)
    shared = X + noise + half
    predictor = span.orthogonalized(shared + half)
    there = dynamics.field(span.predict(predictor), end - 1)
    slopes = np.zeros(here.c.shape)
    if space.problem.regularizer:
        rise, run = (
            ((gap @ span.gram) * gap).sum(2) for gap in (predicted_phi - phi, predictor - X)
        )
        slopes = np.sqrt(np.maximum(rise, 0) / np.maximum(run, np.finfo(float).eps))
    span.settle(span.orthogonalized(shared + dt / 2 * drift(there, predictor, predicted_phi)))
    return Stepped(there, dynamics.field(span.moments(), end), slopes)
