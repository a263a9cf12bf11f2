"""The noise ξ of a step: the sum of its samples' moves (τ/√n) f yᵀ, less their mean.

With Z the directions of X outside U, so that X = Q U + S Z, a sample is y = (Uᵀc + Zᵀz)/√n + w.

    ξ = (τ/n) (Σ f cᵀ U + Σ f zᵀ Z) + L G⊥,        L Lᵀ = τ (Σ f fᵀ) τ / n

All coordinates share the first part. The second is from w, which is Gaussian and independent of
f: G⊥ is white noise, projected off U and Z. The tangent gradient takes sym(ξ Xᵀ/n) X away.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.factors import cholesky, outside_root
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.span import ESTIMATES, NOISE, Span


def noise_weights(span: Span, Q: Floats, middle: Field, excess: Floats, dt: Floats) -> Floats:
    """ξ in a `span` whose G is drawn and whose overlaps are Q. `excess` is of the whole batch."""
    space, tau = span.space, middle.tau[..., None]
    p, X, G = space.p, space.columns(ESTIMATES), space.columns(NOISE)
    shared = tau * excess[..., : X.stop]  # along U and Z
    L, _ = cholesky(2 * dt * middle.D + tau * excess[..., X.stop :] * tau.mT, 0.0)
    S, inverse = outside_root(Q)
    G_along_U = span.gram[:, G, :p]
    G_along_Z = (span.gram[:, G, X] - G_along_U @ Q.mT) @ inverse.mT

    weights = np.zeros((len(Q), space.k, span.gram.shape[1]))
    weights[..., G] = L
    weights[..., X] = (shared[..., p:] - L @ G_along_Z) @ inverse
    weights[..., :p] = shared[..., :p] - L @ G_along_U - weights[..., X] @ Q
    if space.problem.gradient == "tangent":
        along_X = shared[..., :p] @ Q.mT + shared[..., p:] @ S.mT
        weights[..., X] -= (along_X + along_X.mT) / 2
    return weights
