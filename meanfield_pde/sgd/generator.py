"""Random numbers as a function of a key and a position.

The bits are those of SplitMix64 (Steele, Lea and Flood, 2014), whose i-th output is a hash of i.
With no state to carry, a loop of draws vectorizes, and a run can resume at any step.
"""

import math

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel

Singles = NDArray[np.float32]
Word = np.uint64
RandomKeys = NDArray[Word]

_STRIDE = Word(0x9E3779B97F4A7C15)
_MULTIPLIERS = Word(0xBF58476D1CE4E5B9), Word(0x94D049BB133111EB)

_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)
_MANTISSA_BITS = 23
_FEW_VALUES = 64
_BLOCK = 2048  # normals made at a time, within the first-level cache


def _economized(series: list[float], low: float, high: float, terms: int) -> tuple[np.float32, ...]:
    """Cut a long power series to `terms` Chebyshev terms on [low, high], highest power first."""
    short = np.polynomial.Chebyshev.interpolate(
        np.polynomial.Polynomial(series), terms - 1, [low, high]
    )
    return tuple(short.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


# −2 log(1 + x) / x for 1 + x within √2 of 1, and sin(x) / x and cos(x) in x² for |x| ≤ π/2.
_LOG = _economized([-2 * (-1) ** j / (j + 1) for j in range(40)], 0.5**0.5 - 1, 2**0.5 - 1, 9)
_SIN = _economized([(-1) ** j / math.factorial(2 * j + 1) for j in range(12)], 0, np.pi**2 / 4, 5)
_COS = _economized([(-1) ** j / math.factorial(2 * j) for j in range(12)], 0, np.pi**2 / 4, 5)


@inlined
def _hash(z: Word) -> Word:
    z = (z ^ (z >> Word(30))) * _MULTIPLIERS[0]
    z = (z ^ (z >> Word(27))) * _MULTIPLIERS[1]
    return z ^ (z >> Word(31))


def subkeys(keys: RandomKeys, positions: Integers) -> RandomKeys:
    """Return the bits at these positions, which may serve as the keys of other draws."""
    return _hash(keys + positions.astype(Word) * _STRIDE)  # type: ignore[arg-type, return-value]


@inlined
def _uniform(key: Word, position: int) -> float:
    """Return a uniform number in (0, 1)."""
    return (float(np.int64(_hash(key + Word(position) * _STRIDE) >> Word(12))) + 0.5) * 2.0**-52


@inlined
def _horner(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inlined
def _radius(bits: np.uint32) -> np.float32:
    """Return √(−2 log u) for a uniform u."""
    pattern = np.float32(np.float32(bits) + np.float32(0.5)).view(np.int32)  # of 2³² u
    exponent = np.int32(np.int32(pattern - _ROOT_HALF_BITS) >> _MANTISSA_BITS)
    x = np.int32(pattern - (exponent << _MANTISSA_BITS)).view(np.float32) - np.float32(1)
    octaves = np.float32(np.int32(32 - exponent))
    return np.float32(np.sqrt(octaves * np.float32(2 * math.log(2)) + x * _horner(_LOG, x)))


@inlined
def _on_circle(radius: np.float32, bits: np.uint32) -> tuple[np.float32, np.float32]:
    angle = np.float32(np.int32(bits)) * np.float32(math.pi / 2**32)
    radius = -radius if bits & 1 else radius  # the other half of the circle
    return radius * _horner(_COS, angle * angle), radius * angle * _horner(_SIN, angle * angle)


@kernel
def fill_normal(key: Word, first: int, out: Singles) -> None:
    """Fill `out`, of even length, with standard normals: two for each position from `first` on.

    This is Box–Muller in single precision, in place. As one loop it would wait on a long chain of
    operations; as three short ones it keeps the vector units busy.
    """
    counter = key + Word(first) * _STRIDE
    for start in range(0, len(out), _BLOCK):
        block = out[start : start + _BLOCK]
        words, half = block.view(np.uint64), len(block) // 2
        left, right = block[:half], block[half:]
        for j in range(half):
            words[j] = _hash(counter)
            counter += _STRIDE
        for j in range(half):
            left[j] = _radius(np.float32(left[j]).view(np.uint32))
        for j in range(half):
            left[j], right[j] = _on_circle(left[j], np.float32(right[j]).view(np.uint32))


@inlined
def fill_uniform(key: Word, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = _uniform(key, j)


@inlined
def _bisect(cumulative: Floats, u: float) -> int:
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] < u else (low, middle)
    return low


@kernel
def fill_discrete(key: Word, values: Floats, cumulative: Floats, out: Floats) -> None:
    """Fill `out` with draws of `values`, whose probabilities have the running sum `cumulative`."""
    for j in range(len(out)):
        u, index = _uniform(key, j), 0
        if len(values) > _FEW_VALUES:
            index = _bisect(cumulative, u)
        else:  # counting has no branch to mispredict
            for i in range(len(values) - 1):
                index += cumulative[i] < u
        out[j] = values[index]


@kernel
def fill_chi_square(key: Word, freedom: int, out: Floats) -> None:
    """Fill `out` by the gamma sampler of Marsaglia and Tsang (2000), for `freedom` ≥ 2."""
    d = freedom / 2 - 1 / 3
    normals, filled, position = np.empty(256, np.float32), 0, 0
    while filled < len(out):
        fill_normal(key, position, normals)
        position += len(normals) // 2
        for z in normals:
            u, v = _uniform(key, position), (1 + z / math.sqrt(9 * d)) ** 3
            position += 1
            # The first bound follows from the series of log v, and spares nearly every logarithm.
            surely = z * z < 2 * d and u < 1 - z**4 / (54 * d)
            if surely or (v > 0 and math.log(u) < z * z / 2 + d * (1 - v + math.log(v))):
                out[filled] = 2 * d * v
                filled += 1
                if filled == len(out):
                    break
