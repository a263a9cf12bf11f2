"""Competing estimates under a penalty, drawn at random, on which the closures are judged."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import expm
from scipy.stats import ortho_group

import meanfield_pde as mf
from validation.hard_features import draw_features, log_uniform, with_features

HARD = ("undecided", "strong penalty", "strongly coupled")
THREE = (*HARD, "leaning", "shared source", "k < p", "strongly coupled")
MANY = (*HARD, "leaning", "shared source", "k < p", "undecided", "continuous prior")

# For each score: its share of the draws, the range of τ, and the size of Ψ against the cubic's.
SCORES = {
    "-x^3": (0.55, (0.01, 0.035), 1.0),
    "tanh": (0.15, (0.04, 0.1), 0.1),
    "x^2": (0.2, (0.03, 0.09), 0.8),
    "x^3": (0.1, (0.008, 0.016), 1.2),
}


class Case(NamedTuple):
    name: str
    problem: mf.Problem


def case(group: str, seed: int, index: int) -> Case:
    """Return a problem of "features", "three", "many" (k = 4 to 10) or "hard" (k = 4 to 8)."""
    if group == "features":
        return featured_case(seed, index)
    families, sizes = {
        "three": (THREE, [3]),
        "many": (MANY, range(4, 11)),
        "hard": (HARD, range(4, 9)),
    }[group]
    family, k = families[index % len(families)], sizes[index % len(sizes)]
    if family == "continuous prior":
        k = 4  # its nodes multiply with p
    keys = draw(np.random.default_rng([seed, index, k]), family, k)
    penalty = keys["regularizer"]
    name = f"{family}, k = {k}, {keys['score']}, {penalty['kind']} {penalty['strength']:g}"
    return Case(name, mf.Problem(**keys))


def featured_case(seed: int, index: int) -> Case:
    """Return a problem with some of the `hard_features`.

    One in five has k = 3 and the rest k = 2. One in seven has a fading overlap, which costs most.
    It fades by a few e-folds only, and for k = 2, so that the joint density can judge it.
    """
    rng, k = np.random.default_rng([seed, index]), 3 if index % 5 == 4 else 2
    keys, names = draw(rng, str(rng.choice(THREE)), k), draw_features(rng)
    while ("fading overlap" in names) != (index % 7 == 6 and k == 2):
        names = draw_features(rng)
    keys, end = with_features(rng, keys, keys["output"]["times"][-1], names, deepest=3.5)
    if k == 3:
        keys = affordable(keys, keeps_sparsity="sparse sources" in names)
        end *= 0.5
    times = (end * np.geomspace(0.08, 1, 12)).round(2).tolist()  # an estimate may dip only briefly
    keys["output"] = {"times": times, "limits": [-8, 8], "bins": 48 if k == 3 else 160}
    return Case(f"k = {k}, {keys['score']}, {', '.join(names)}", mf.Problem(**keys))


def affordable(keys: dict[str, Any], keeps_sparsity: bool) -> dict[str, Any]:
    """Return keys whose joint density in three dimensions takes seconds, and not minutes.

    The start is smooth and lies on no thin ridge, and as a rule no row of U is zero.
    """
    overlap, sparsity = np.array(keys["initial"]["overlap"]), np.array(keys["prior"]["sparsity"])
    overlap *= min(1, 0.8 / np.linalg.norm(overlap, 2))
    if not keeps_sparsity:
        sparsity /= sparsity.sum()
    return keys | {"initial": {"overlap": overlap.tolist()}, "prior": {"sparsity": sparsity}}


def draw(rng: np.random.Generator, family: str, k: int) -> dict[str, Any]:
    p = k + int(rng.integers(1, 3 if k > 3 else 2)) * (family == "k < p")
    score = str(rng.choice(list(SCORES), p=[share for share, _, _ in SCORES.values()]))
    _, rates, gain = SCORES[score]
    tau, strong = log_uniform(rng, *rates), family in ("undecided", "strong penalty")
    kind = str(rng.choice(["l1", "l1", "l1", "huber", "log", "mcp"]))
    strength = gain * log_uniform(rng, *((0.35, 0.6) if strong else (0.08, 0.35)))
    penalty = {"kind": kind, "strength": round(strength, 3)}
    if kind != "l1":
        penalty["scale"] = round(log_uniform(rng, *((0.1, 1) if kind == "huber" else (0.7, 3))), 2)
    end = rng.uniform(2, 3.5) / (tau * gain)
    return {
        "tau": round(tau, 4),
        "score": score,
        "sources": [source(rng, score) for _ in range(p)],
        "prior": prior(rng, family, p),
        "regularizer": penalty,
        "initial": {
            "overlap": overlap(rng, family, k, p).round(3).tolist(),
            "shape": str(rng.choice(["gaussian", "uniform", "laplace"], p=[0.6, 0.2, 0.2])),
        },
        "orthogonalization": str(rng.choice(["gram-schmidt", "lowdin"], p=[0.6, 0.4])),
        "output": {
            "times": [round(share * end) for share in (0.2, 0.5, 1)],
            "limits": [-6, 6],
            "bins": 60 if k == 3 else 120,
        },
    }


def source(rng: np.random.Generator, score: str) -> dict[str, Any]:
    """One that the score can learn."""
    if score in ("-x^3", "tanh"):
        return {"beta": float(rng.choice([0, 0.9, 0.95, 1, 1]))}
    if rng.random() < 0.3:
        return {"kind": "exponential" if score == "x^2" else "laplace"}
    if score == "x^2":
        q = float(rng.choice([0.1, 0.15, 0.2, 0.25]))
        values = [((1 - q) / q) ** 0.5, -((q / (1 - q)) ** 0.5)]
        return {"values": values, "probabilities": [q, 1 - q]}
    q = float(rng.choice([0.16, 0.2, 0.25]))
    return {"values": [-(q**-0.5), 0, q**-0.5], "probabilities": [q / 2, 1 - q, q / 2]}


def prior(rng: np.random.Generator, family: str, p: int) -> dict[str, Any]:
    shares = rng.uniform(1, 2.5, p)
    sparsity = (rng.uniform(0.45, 0.95) * shares / shares.sum()).round(3).tolist()
    if family == "continuous prior":
        return {"kind": str(rng.choice(["gaussian", "uniform", "laplace"])), "sparsity": sparsity}
    return {"sparsity": sparsity}


def overlap(rng: np.random.Generator, family: str, k: int, p: int) -> np.ndarray:
    noise = rng.standard_normal((p, p)) / p**0.5
    if family in ("strongly coupled", "k < p"):
        left, right = ortho_group.rvs(p, 2, rng)
        Q = (left * rng.uniform(0.7, 0.95, p)) @ right
    elif family == "shared source":  # the estimates of a block are drawn to the same source
        blocks = np.arange(p) // (3 if p == 3 else 2)
        Q = 0.4 * (blocks == blocks[:, None]) + 0.15 * np.eye(p) + 0.15 * noise
    else:
        Q = rng.uniform(0.65, 0.9, (p, 1)) * expm(rng.uniform(0.4, 0.8) * (noise - noise.T))
    if family == "undecided":
        Q[rng.permutation(k)[: k // 2]] *= rng.uniform(0.2, 0.45, (k // 2, 1))
    return Q[:k] / max(1, np.linalg.norm(Q[:k], 2) / 0.95)
