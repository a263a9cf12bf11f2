"""`tol` on problems with `hard_features`: python -m validation.hard_problems [COUNT] [SEED]

They are drawn and judged as in `random_problems`, and solved by the joint density.
"""

import sys
from typing import Any

import numpy as np

from validation import random_problems
from validation.hard_features import draw_features, with_features

FAMILIES = "one", "one", "two, no penalty", "two, first estimate"


def draw_and_judge(seed: int, index: int) -> tuple[str, list[dict[str, Any]]]:
    rng, family = np.random.default_rng([seed, index]), FAMILIES[index % len(FAMILIES)]
    keys, times = random_problems.draw(rng, family)
    names = draw_features(rng)
    if family == "two, first estimate":  # under the tangent gradient it feels the second
        names = [name for name in names if name != "tangent gradient"]
    keys, end = with_features(rng, keys, times[-1], names)
    rows = random_problems.judge(keys, np.array([0.3, 1]) * end, family, finest=1e-4)
    return "; ".join([family, *names]), rows


def main(count: int = 60, seed: int = 1231) -> None:
    random_problems.report(draw_and_judge, count, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
