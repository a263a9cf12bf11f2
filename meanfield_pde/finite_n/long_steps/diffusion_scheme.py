"""The `Scheme` for small samples, any number of which add up to a drift and a noise ξ.

A step of dX = b(X) dt + noise, with b = A X + B U − c φ(X), is Hermite and Simpson's rule:

    X* = orthogonalize(X + dt b(X + dt b₀/2 + ξ/2) + ξ)        b₀ = b(X),  b₁ = b(X*)
    X½ = (X + X*)/2 + dt (b₀ − b₁)/8
    X  ← orthogonalize(X + dt (b₀ + 4 b(X½) + b₁)/6 + ξ)

Only φ needs a pass over the coordinates, so it is evaluated at X and X* alone. The coordinates' law
is then of third order in dt without a penalty, and of second order in the penalty.

ξ is drawn at the overlaps that the drift alone would give halfway. They are known before the draw,
so they cannot bias it.

Within a step, a line between two noisy ends would have too little spread. So Q also gets the
drift's curvature, and the Brownian bridge of the batch's partial sums. R's noise needs all the
coordinates, so R is only the line.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.batch import Batch, Sampler
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.kernels.matrices import cholesky
from meanfield_pde.finite_n.long_steps.noise import Halfway, Noise, drawn_noise, given_noise
from meanfield_pde.finite_n.long_steps.scheme import Moved, Passed, SampleRange, drift
from meanfield_pde.finite_n.long_steps.span import Span
from meanfield_pde.sgd.generator import RandomKeys


class DiffusionScheme:
    def __init__(self, dynamics: Dynamics, sampler: Sampler, shadow: Span | None) -> None:
        self._dynamics, self._sampler, self._shadow = dynamics, sampler, shadow
        self._shadow_has_noise = False

    def move(
        self, span: Span, here: Field, interval: SampleRange, keys: RandomKeys, passed: Passed
    ) -> Moved:
        halfway = self._halfway(span, here, interval)
        batch = self._sampler.batch(halfway.field, interval.samples, keys)
        noise = drawn_noise(span, halfway, batch, interval.dt)
        if self._shadow:  # before the step changes the rows that the noise is a sum of
            white = cholesky(2 * halfway.field.D, 0.0)[1] @ noise.weights()
            self._shadow.take_noise(white, span, is_added=self._shadow_has_noise)
            self._shadow_has_noise = True
        after, slopes, bend = self._step(span, here, halfway, noise, interval)
        run, _, share = passed
        if not len(run):
            return Moved(after, slopes, here.Q[:0])
        bridge = _bridge(batch, run, share)
        kicks = self._dynamics.response(batch.frame[run], bridge, halfway.field.tau[run])
        curve = passed.line(here.Q, after.Q) + 4 * share * (1 - share) * bend[run]
        return Moved(after, slopes, curve + kicks)

    def move_shadow(self, here: Field, interval: SampleRange) -> Field:
        assert self._shadow
        self._shadow_has_noise = False
        halfway = self._halfway(self._shadow, here, interval)
        noise = given_noise(self._shadow, halfway, interval.dt)
        return self._step(self._shadow, here, halfway, noise, interval)[0]

    def _halfway(self, span: Span, here: Field, interval: SampleRange) -> Halfway:
        X = span.space.X + interval.dt / 2 * drift(here, span.space.X, span.space.phi)
        Q = X @ span.gram[..., : span.space.p]
        return Halfway(X, self._dynamics.field(Q, here.R, interval.middle))

    def _step(
        self, span: Span, here: Field, halfway: Halfway, noise: Noise, interval: SampleRange
    ) -> tuple[Field, Floats, Floats]:
        """Move the span's X. Return its new field, φ's slopes, and Q's bend off a line halfway."""
        space, dt, end = span.space, interval.dt, interval.first + interval.samples
        X, phi, predicted_phi = space.X, space.phi, space.predicted_phi
        first, xi = drift(here, X, phi), noise.weights()
        predictor = X + xi + dt * drift(halfway.field, halfway.X + xi / 2, phi)
        predictor = span.orthogonalized(predictor)
        there = self._dynamics.field(*span.predict(predictor), end - 1)
        last = drift(there, predictor, predicted_phi)

        bend = dt / 8 * (first - last)
        Q_bend = bend @ span.gram[..., : space.p]
        middle = self._dynamics.field(
            (here.Q + there.Q) / 2 + Q_bend, (here.R + there.R) / 2, interval.middle
        )
        between = drift(middle, (X + predictor) / 2 + bend, (phi + predicted_phi) / 2)
        D = _effective_diffusion(here, middle, there, dt)
        xi = noise.weights(2 * dt * (D - halfway.field.D))
        moved = X + dt / 6 * (first + 4 * between + last) + xi

        slopes = span.penalty_slopes(predictor)
        span.move_to(span.orthogonalized(moved))
        return self._dynamics.field(*span.moments(), end), slopes, Q_bend


def _effective_diffusion(here: Field, middle: Field, there: Field, dt: Floats) -> Floats:
    """Return the D at which noise that is spread evenly over the step has the true covariance.

    That is ∫ exp(A (dt − s)) 2 D(s) exp(Aᵀ (dt − s)) ds, matched to third order. It depends on the
    shared noise, so it may change only the noise of single coordinates.
    """
    Z = dt * middle.A
    skew = Z @ (middle.D @ Z.mT / 2 + here.D - there.D)
    return np.asarray((here.D + 4 * middle.D + there.D) / 6 + (skew + skew.mT) / 12)


def _bridge(batch: Batch, run: Integers, share: Floats) -> Floats:
    """Return the batch's excess up to this share of the step, less that share of the whole."""
    part = (batch.shares[run] < share[:, 0]).sum(1)
    low, high = (batch.shares[run, bound][:, None, None] for bound in (part - 1, part))
    weight = np.sqrt((share - low) / (high - low))  # so that the variance grows in proportion
    so_far = (1 - weight) * batch.excess[run, part - 1] + weight * batch.excess[run, part]
    return np.asarray(so_far - share * batch.excess[run, -1])
