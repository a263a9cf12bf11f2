"""What `simulate(data=…)` says of sound and of faulty samples: python -m validation.whiteness

Sound ones have two sources along U, and off it white noise of several laws, at many sizes.
"""

from collections import Counter
from itertools import product

import numpy as np
from scipy.signal import lfilter

from meanfield_pde.model.sources import Source
from meanfield_pde.sgd.samples import Samples, SampleSplit
from meanfield_pde.sgd.whiteness import doubts_about

SOURCES = Source(spread=1.0), Source(spread=1.0, shape="laplace").with_variance(3)
NOISES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "skewed": lambda rng, size: rng.standard_exponential(size) - 1,
    "heavy-tailed": lambda rng, size: rng.standard_t(5, size) * 0.6**0.5,
    "sparse": lambda rng, size: rng.choice([-5.0, 0.0, 5.0], size, p=[0.02, 0.96, 0.02]),
    "of varying length": lambda rng, size: (
        rng.standard_normal(size) * rng.standard_exponential((size[0], 1)) ** 0.5
    ),
}
SIZES, COUNTS, REPEATS = (3, 5, 20, 200, 2000), (32, 100, 500, 2000), 4


def sound(rng, n: int, count: int, noise: str = "normal", sources=SOURCES):
    """Y and U."""
    U = np.linalg.qr(rng.standard_normal((n, len(sources)))).Q
    c = np.column_stack([source.sample(rng, count) for source in sources])
    a = NOISES[noise](rng, (count, n))
    return a + (c - a @ U) @ U.T, U * n**0.5


def doubts(Y, U, sources=SOURCES) -> str | None:
    return doubts_about(SampleSplit(Samples(Y), 1, 0), range(len(Y)), U, sources)


def in_series(Y, correlation: float, axis: int):
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], Y, axis)


def with_spike(Y, variance: float):
    return Y * np.sqrt(np.where(np.arange(Y.shape[1]) == 0, variance, 1))


# Each turns sound samples into faulty ones, of which the warning must have these words.
FAULTS = {
    "divided by √n": (lambda Y: Y / Y.shape[1] ** 0.5, "multiply them by √n"),
    "multiplied by √n": (lambda Y: Y * Y.shape[1] ** 0.5, "divide them by √n"),
    "5% too large": (lambda Y: 1.05 * Y, "standard deviation is 1.0"),
    "a mean of 0.1": (lambda Y: Y + 0.1, "mean is not 0"),
    "neighbours correlated by 0.2": (lambda Y: in_series(Y, 0.2, 1), "entries are correlated"),
    "one entry of variance 10": (lambda Y: with_spike(Y, 10), "differ in variance"),
    "successive samples correlated by 0.1": (lambda Y: in_series(Y, 0.1, 0), "with the next"),
    "coordinates in another order": (lambda Y: Y[:, ::-1], "data "),
}


def main() -> None:
    rng, alarms, trials = np.random.default_rng(0), Counter(), 0
    for noise, n, count in product(NOISES, SIZES, COUNTS):
        for _ in range(REPEATS if count > 100 else 10 * REPEATS):
            trials += 1
            alarms[noise, n, count] += doubts(*sound(rng, n, count, noise)) is not None
    print(f"{alarms.total()} false alarms in {trials:,} sound sets: {dict(+alarms)}")
    for n in 20, 200, 2000:
        caught = Counter()
        for _ in range(REPEATS):
            Y, U = sound(rng, n, 5000)
            for name, (spoil, words) in FAULTS.items():
                caught[name] += words in (doubts(spoil(Y), U) or "")
        print(f"n = {n}, 5000 samples, caught of {REPEATS}: {dict(caught)}")


if __name__ == "__main__":
    main()
