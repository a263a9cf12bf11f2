"""Scalar forms of the NumPy functions that numba has only for arrays, or only slowly.

On a number numba's `where` makes an array, and its `tanh`, `exp` and `log` call the C library,
which keeps a loop from vectorizing. On arrays, each form calls NumPy's function.
"""

import math
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

ENTRYWISE: dict[Any, Any] = {}

_LOG_2 = math.log(2)
_LOG_2_HEAD = math.floor(_LOG_2 * 2**32) / 2**32  # its multiples are exact
_LOG_2_TAIL = float(Decimal(2).ln(Context(prec=40)) - Decimal(_LOG_2_HEAD))
_SATURATED = 20.0  # tanh rounds to 1 from here on
_OUT_OF_RANGE = 750.0  # exp overflows from here on, and its inverse underflows
_SMALLEST_NORMAL = float(np.finfo(float).smallest_normal)
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}


def _instead_of(*originals: Any) -> Callable[[Any], Any]:
    """Register a scalar form in place of the `originals`, of which the first is NumPy's."""

    def register(on_numbers: Any) -> Any:
        def on_arrays(*arguments: Any) -> Any:
            return original(*arguments)

        def choose(*arguments: Any, **keywords: Any) -> Any:
            has_array = any(isinstance(a, types.Array) for a in (*arguments, *keywords.values()))
            return on_arrays if has_array else on_numbers

        original = originals[0]
        overload(on_numbers, _OPTIONS, strict=False)(choose)
        ENTRYWISE.update(dict.fromkeys(originals, on_numbers))
        return on_numbers

    return register


@_instead_of(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


@_instead_of(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    above = a if a_min is None else np.maximum(a, a_min)
    return above if a_max is None else np.minimum(above, a_max)


@_instead_of(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else (np.sign(x) + 1) / 2


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _as_floats(a: Any, dtype: Any = np.float64) -> Any:
    """Stand in for `np.asarray`. A `dtype` that changes the values fails the check on probes."""
    return a * 1.0


ENTRYWISE[np.asarray] = _as_floats


@_instead_of(np.zeros_like)
def _zero(a: Any) -> Any:
    return 0.0


@_instead_of(np.ones_like)
def _one(a: Any) -> Any:
    return 1.0


@_instead_of(np.tanh, math.tanh)
def _tanh(x: Any) -> Any:
    """Return (e − 1)/(e + 1), for e = exp(2|x|)."""
    m, even, odd = _octaves(2 * (abs(x) if abs(x) < _SATURATED else _SATURATED))
    less, more = _power_of_2(m) - 1, _power_of_2(m) + 1
    size = (less * even + more * odd) / (more * even + less * odd)
    return x if math.isnan(x) else math.copysign(size, x)


@_instead_of(np.exp, math.exp)
def _exp(x: Any) -> Any:
    m, even, odd = _octaves(x if abs(x) < _OUT_OF_RANGE else math.copysign(_OUT_OF_RANGE, x))
    half, factor = m >> 1, (even + odd) / (even - odd)  # 2ᵐ itself may be out of range
    return x if math.isnan(x) else factor * _power_of_2(half) * _power_of_2(m - half)


@_instead_of(np.log, math.log)
def _log(x: Any) -> Any:
    """Return m log 2 + 2 artanh((r − 1)/(r + 1)), for x = 2ᵐ r with r from 1/√2 to √2."""
    is_tiny = x < _SMALLEST_NORMAL
    bits = np.float64(x * (2.0**54 if is_tiny else 1.0)).view(np.int64)
    m = (bits - _ROOT_HALF_BITS) >> 52
    r, octaves = np.int64(bits - (m << 52)).view(np.float64), np.int32(m) - 54.0 * is_tiny
    z = (r - 1) / (r + 1)
    s = z * z
    high = 1 / 13 + s * (1 / 15 + s * (1 / 17 + s * (1 / 19 + s / 21)))
    series = 1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * high))))
    value = octaves * _LOG_2_HEAD + (2 * z + (2 * z * s * series + octaves * _LOG_2_TAIL))
    beyond = -np.inf if x == 0 else np.inf if x == np.inf else np.nan
    return value if (x > 0) & (x < np.inf) else beyond


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _octaves(x: float) -> tuple[np.int32, float, float]:
    """Return the terms of exp(x) = 2ᵐ (even + odd)/(even − odd), by Padé of degree 6."""
    m = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - m * _LOG_2_HEAD - m * _LOG_2_TAIL
    s = r * r
    return np.int32(m), 665280 + s * (75600 + s * (840 + s)), r * (332640 + s * (10080 + 42 * s))


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _power_of_2(m: np.int32) -> np.float64:
    return np.int64((np.int64(m) + 1023) << 52).view(np.float64)
