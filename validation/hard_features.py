"""Features that strain the error control, to be laid over any problem that was drawn at random.

    keys, end = with_features(rng, keys, end, draw_features(rng))

`keys` are a problem's, with a constant τ and λ, and `end` is its last time. A feature that changes
the score also draws the sources, τ, λ and the last time that suit it.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

Keys = dict[str, Any]
Drawn = tuple[Keys, float]  # with the last time


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _with_strength(keys: Keys, strength: Any) -> Keys:
    """Return the keys with this λ, if they have a penalty."""
    if not keys.get("regularizer"):
        return keys
    return keys | {"regularizer": keys["regularizer"] | {"strength": strength}}


def _excess_variance(keys: Keys) -> float:
    return max(source["variance"] for source in keys["sources"]) - 1


def _online_pca(rng: np.random.Generator, keys: Keys, spread: float) -> Drawn:
    """Return the score x, with log-variances that lie within `spread` of each other."""
    variances = rng.uniform(1.5, 2.2) * np.exp(spread * (rng.random(len(keys["sources"])) - 0.3))
    sources = [{"kind": "gaussian", "variance": variance} for variance in variances.tolist()]
    keys = keys | {"score": "x", "sources": sources, "tau": (tau := log_uniform(rng, 0.08, 0.3))}
    end = rng.uniform(1.5, 4) / (tau * _excess_variance(keys))
    return _with_strength(keys, tau * log_uniform(rng, 0.3, 2)), end


def _unequal_variances(rng: np.random.Generator, keys: Keys, _: float) -> Drawn:
    return _online_pca(rng, keys, spread=0.8)


def _nearly_equal_variances(rng: np.random.Generator, keys: Keys, _: float) -> Drawn:
    """The estimates find the sources' span as usual, and then drift slowly within it."""
    keys, end = _online_pca(rng, keys, spread=log_uniform(rng, 1e-3, 0.1))
    return keys, end * log_uniform(rng, 1, 5)


def _sparse_sources(rng: np.random.Generator, keys: Keys, end: float) -> Drawn:
    """Each source is mostly 0, and so is each component."""
    chances = [log_uniform(rng, 0.01, 0.2) for _ in keys["sources"]]
    sources = [
        {"values": [-(q**-0.5), 0, q**-0.5], "probabilities": [q / 2, 1 - q, q / 2]}
        for q in chances
    ]
    keys = keys | {"prior": {"sparsity": [log_uniform(rng, 0.02, 0.2) for _ in sources]}}
    if keys["score"] == "x":
        variances = [{"variance": source["variance"]} for source in keys["sources"]]
        return keys | {"sources": [a | b for a, b in zip(sources, variances, strict=True)]}, end
    # `gain` is about the size of Ψ, and `noise` that of C.
    if rng.random() < 0.5:
        score, tau, gain, noise = "-tanh", log_uniform(rng, 0.1, 0.3), 0.3, 0.3
    else:
        score, tau = "x^3", log_uniform(rng, 0.004, 0.012)
        gain, noise = 0.3 / min(chances), 15 + 0.1 / min(chances) ** 2
    keys = keys | {"score": score, "sources": sources, "tau": tau}
    strength = min(gain, tau * noise) * log_uniform(rng, 0.2, 1)
    return _with_strength(keys, strength), rng.uniform(1.5, 3) / (tau * gain)


def _tangent_gradient(_: np.random.Generator, keys: Keys, end: float) -> Drawn:
    """Under Löwdin's orthogonalization it would change nothing."""
    return keys | {"gradient": "tangent", "orthogonalization": "gram-schmidt"}, end


def _weak_penalty(rng: np.random.Generator, keys: Keys, end: float) -> Drawn:
    return _with_strength(keys, log_uniform(rng, 1e-4, 1e-2)), end


def _fading_overlap(rng: np.random.Generator, keys: Keys, _: float, deepest: float = 10) -> Drawn:
    """A first stage makes an overlap fade, and the rest of the time lets it grow again.

    Either τ is at first too large to hold any source, or a strong penalty favours some sources.
    It takes the score x. The overlap falls by up to the `deepest` number of e-folds.
    """
    tau, excess, e_folds = keys["tau"], _excess_variance(keys), rng.uniform(2, deepest)
    growth = tau * (excess - tau / 2)  # of a small overlap, by Oja's equation

    def step(time: float, before: float, after: float) -> Keys:
        return {"times": [0, time], "values": [before, after], "interpolation": "step"}

    if keys.get("regularizer") and rng.random() < 0.3:
        switch, strong = e_folds / growth, tau * rng.uniform(1.5, 2.5)
        keys = _with_strength(keys, step(switch, strong, keys["regularizer"]["strength"] / 10))
    else:
        large = 2 * excess * rng.uniform(1.3, 2)
        switch = e_folds / (large * (large / 2 - excess))
        keys = keys | {"tau": step(switch, large, tau)}
    return keys, switch + (e_folds + rng.uniform(0, 2)) / growth


# In the order in which they are laid on.
FEATURES: dict[str, Callable[[np.random.Generator, Keys, float], Drawn]] = {
    "unequal variances": _unequal_variances,
    "nearly equal variances": _nearly_equal_variances,
    "sparse sources": _sparse_sources,
    "tangent gradient": _tangent_gradient,
    "weak penalty": _weak_penalty,
    "fading overlap": _fading_overlap,
}


def draw_features(rng: np.random.Generator) -> list[str]:
    """Return the names of one to three features."""
    names = list(FEATURES)
    chosen = rng.choice(len(names), rng.integers(1, 4), replace=False)
    if {0, 1} <= set(chosen):  # the second kind of variances would replace the first
        chosen = chosen[chosen != 0]
    return [names[index] for index in sorted(chosen)]


def with_features(
    rng: np.random.Generator, keys: Keys, end: float, names: Collection[str], deepest: float = 10
) -> Drawn:
    """Return the keys with the named features, and a last time that suits them."""
    if "fading overlap" in names:  # with unit variances, a small overlap never grows again
        names = {"unequal variances", *names}
    features = FEATURES | {"fading overlap": partial(_fading_overlap, deepest=deepest)}
    for name in sorted(names, key=list(FEATURES).index):
        keys, end = features[name](rng, keys, end)
    return keys, end
