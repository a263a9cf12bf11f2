"""A step of `simulate` with a formula, against the built-in rule.

Run as `python -m validation.benchmarks.formulas`.
"""

import json

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.problems import SPARSE
from validation.benchmarks.sgd import against
from validation.benchmarks.solver import solve_seconds

_FORMULAS = {
    **{
        name: {"regularizer": {"formula": phi, "strength": 0.1}}
        for name, phi in {
            "l1": "(x > 0) - (x < 0)",
            "mcp": "sign(x) * max(0, 1 - abs(x)/0.5)",
            "scad": "sign(x) * clip((3.7 - abs(x)/0.5) / 2.7, 0, 1)",
            "log": "sign(x) / (1 + abs(x)/0.5)",
            "exp": "sign(x) * exp(-abs(x)/0.5)",
            "tanh": "tanh(x/0.5)",
            "power": "sign(x) * (abs(x) + 0.1)^-0.3",
        }.items()
    },
    "table": {"regularizer": {"points": np.arange(7) / 4, "values": 0.1 / np.arange(1, 8)}},
}
_IN_EITHER_CHAIN = {
    "cubic": {"score": "x - x^3"},
    "score": {"score": "x * exp(-x^2/2)"},
    "schedule": {"tau": "0.01 / sqrt(1 + t/100)"},
}
_LASSO = {"tau": 0.5, "rule": {"kind": "regression", "noise": 0.5}, "prior": {"sparsity": [0.1]}}
_TWO_UNITS = {"rule": {"kind": "committee", "noise": 0.3}, "initial": {"overlap": [[0.2], [-0.1]]}}
_RESIDUAL = "erf(c1/sqrt(2)) + 0.3*noise - erf(v1/sqrt(2)) - erf(v2/sqrt(2))"
_TYPED = {
    "regression": (_LASSO, ["c1 + 0.5*noise - v1"]),
    "committee": (
        _LASSO | _TWO_UNITS,
        [f"({_RESIDUAL}) * sqrt(2/pi) * exp(-v{unit}^2/2)" for unit in (1, 2)],
    ),
    "ica": (SPARSE, ["-v1^3", "-v2^3"]),
}


def _rules() -> dict[str, float]:
    """Each rule in formulas, against the same one as it is built in."""
    costs = {}
    for name, (keys, formulas) in _TYPED.items():
        typed = {f"{name}_rule": {"score": None, "rule": {"formula": formulas}}}
        l1 = mf.Problem(**keys).replace(regularizer={"kind": "l1", "strength": 0.1})
        costs |= against("full", l1, typed, 5000, 30_000)
        plain = l1.replace(regularizer=None)
        pair, times = (l1, l1.replace(typed[f"{name}_rule"])), [2 / l1.tau]
        rounds = [[solve_seconds(each, times=times) for each in pair] for _ in range(3)]
        built_in, of_formulas = np.min(rounds, axis=0)
        costs[f"solve_{name}_rule_cost"] = of_formulas / built_in
        costs |= against("reduced", plain, typed, 1000, 10**6, method="reduced")
    return costs


def measure() -> dict[str, float]:
    """Each `_cost` is the time with a formula, over that with the score -x^3 and the penalty L1."""
    l1 = mf.Problem(**SPARSE)
    plain = l1.replace({"regularizer.strength": 0})
    return {
        **against("full", l1, _FORMULAS | _IN_EITHER_CHAIN, 5000, 30_000),
        **against("reduced", plain, _IN_EITHER_CHAIN, 1000, 10**7, method="reduced"),
        **_rules(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
