"""Oja's rule for one estimate and one Gaussian source, in closed form.

With the variance 1 + ω, the inverse square s = 1/Q² obeys a linear equation:

    ds/dt = −2τ (ω − τ/2) s + 2τ ω (1 + τ/2)
"""

from typing import Any

import numpy as np

import meanfield_pde as mf


def spikes(*variances: float) -> list[dict[str, Any]]:
    return [{"kind": "gaussian", "variance": variance} for variance in variances]


def step(time: float, before: Any, after: Any) -> dict[str, Any]:
    return {"times": [0, time], "values": [before, after], "interpolation": "step"}


def log_overlap(problem: mf.Problem, time: float) -> float:
    """Return log |Q| at a time, under a τ that is a table of steps."""
    keys = problem.to_dict()
    omega, table = keys["sources"][0]["variance"] - 1, keys["tau"]
    log_s = -2 * np.log(abs(keys["initial"]["overlap"][0][0]))
    spans = np.diff(np.minimum([*table["times"], np.inf], time))
    for tau, span in zip(np.ravel(table["values"]), spans, strict=True):
        if span > 0:
            rate, source = -2 * tau * (omega - tau / 2), 2 * tau * omega * (1 + tau / 2)
            gained = max(rate * span, 0) + np.log(source * -np.expm1(-abs(rate) * span) / abs(rate))
            log_s = np.logaddexp(log_s + rate * span, gained)
    return float(-log_s / 2)
