"""The noise ξ of a step: the sum of its samples' moves (τ/√n) f yᵀ, less their mean.

With Z the directions of X outside U, so that X = Q U + S Z, a sample is y = (Uᵀc + Zᵀz)/√n + w.

    ξ = (τ/n) (Σ f cᵀ U + Σ f zᵀ Z) + L G⊥,        L Lᵀ = τ (Σ f fᵀ) τ / n

All coordinates share the first part. The second is from w, which is Gaussian and independent of
f: G⊥ is white noise, projected off U and Z. The tangent gradient takes sym(ξ Xᵀ/n) X away.
"""

from typing import NamedTuple

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.factors import cholesky, outside_root
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.span import ESTIMATES, NOISE, Span


class Noise(NamedTuple):
    """Weights in a span, drawn for a diffusion D."""

    whole: Floats  # ξ
    own: Floats  # its part outside U and X
    whitening: Floats  # the inverse of D's Cholesky factor


def drawn_noise(span: Span, Q: Floats, field: Field, excess: Floats, dt: Floats) -> Noise:
    """In a `span` whose G is drawn and whose overlaps are Q. `excess` is of the whole batch."""
    space, tau = span.space, field.tau[..., None]
    p, k, X = space.p, space.k, space.weights[ESTIMATES]
    S, Z, outside = _directions(span, Q)
    L, _ = cholesky(2 * dt * field.D + tau * excess[..., p + k :] * tau.mT, 0.0)
    along_U, along_Z = tau * excess[..., :p], tau * excess[..., p : p + k]
    shared = along_Z @ Z
    shared[..., :p] += along_U
    if space.problem.gradient == "tangent":
        along_X = along_U @ Q.mT + along_Z @ S.mT
        shared -= (along_X + along_X.mT) / 2 @ X
    own = L @ outside
    return Noise(shared + own, own, cholesky(field.D, 0.0)[1])


def given_noise(span: Span, Q: Floats, field: Field) -> Noise:
    """In a span whose G is another's whitened ξ."""
    L, whitening = cholesky(field.D, 0.0)
    return Noise(L @ span.space.weights[NOISE], L @ _directions(span, Q)[2], whitening)


def _directions(span: Span, Q: Floats) -> tuple[Floats, Floats, Floats]:
    """S, and the weights of Z and of G⊥."""
    space, (S, inverse) = span.space, outside_root(Q)
    Z = inverse @ space.weights[ESTIMATES]
    Z[..., : space.p] = -inverse @ Q
    with_G = span.gram[:, space.columns(NOISE)]
    outside = space.weights[NOISE] - with_G @ Z.mT @ Z
    outside[..., : space.p] -= with_G[..., : space.p]
    return S, Z, outside
