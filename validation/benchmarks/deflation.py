"""Deflation against equal rates, and ten hidden units: python -m validation.benchmarks.deflation"""

import json

import numpy as np

from validation.benchmarks.closures import by_solve, contest
from validation.benchmarks.solver import solve_seconds
from validation.deflation import PAIR, RATE, TIMES, committee, in_turn

RATES = {
    "second_frozen": [RATE, 0],
    "second_at_1e-6": [RATE, 1e-6],
    "in_turn": in_turn([RATE, 0], [0, RATE]),
    "in_reverse": in_turn([0, RATE], [RATE, 0]),
    "in_reverse_at_1e-4": in_turn([1e-4, RATE], [RATE, 1e-4]),
}
TEN_UNITS = committee(10, tau=1.0).replace(
    {"rule.average": True, "regularizer.strength": 0.003}, output={"times": [10, 50]}
)


def measure() -> dict[str, float]:
    problems = [PAIR, *(PAIR.replace(tau=tau) for tau in RATES.values())]
    rounds = [[solve_seconds(each, times=TIMES) for each in problems] for _ in range(3)]
    equal, *others = np.min(rounds, axis=0)
    figures = {f"{name}_costs": s / equal for name, s in zip(RATES, others, strict=True)}
    ten = contest(ten_units=(by_solve, TEN_UNITS, "pairs", 1))
    return {"equal_rates_seconds": equal, **figures, **ten}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
