"""A score or a φ, as a formula or a Python function, tried out before it is trusted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NoReturn

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal, shown
from meanfield_pde._support.limits import LARGEST_COORDINATE, MAX_KINKS
from meanfield_pde._support.parity import is_odd
from meanfield_pde.errors import InputError
from meanfield_pde.model.formulas.formula import Formula
from meanfield_pde.model.formulas.kinks import find_kinks

Function = Callable[[Floats], Floats]

_REACH = 50.0  # the |x| up to which a function is tried
_KINK_WIDTH = 1e-9


@dataclass(frozen=True)
class NotStored:
    """The placeholder of a user-defined function in a stored problem. Calling it raises."""

    key: str
    name: str
    finds_the_sign: bool = True  # of a rule, since every measure of its results depends on that

    @property
    def remedy(self) -> str:
        return (
            f"{self.key} was the Python function {self.name}, which a result cannot store: "
            f'give it again with problem.replace({{"{self.key}": function}}).'
        )

    def __call__(self, *arguments: Any) -> NoReturn:
        raise InputError(self.remedy)


@dataclass(frozen=True)
class _Adapter:
    """A wrapper of a function that writes to its argument, needs one axis, or gives no floats."""

    function: Callable[..., Any]
    takes_one_number: bool = False

    def __call__(self, x: Floats) -> Floats:
        f, flat = self.function, np.array(x, float).ravel()
        values = np.asarray([*map(f, flat.tolist())] if self.takes_one_number else f(flat))
        return values.astype(float, casting="same_kind").reshape(np.shape(x))


def function_name(function: Any) -> str:
    if isinstance(function, NotStored):
        return function.name
    return str(getattr(function, "__name__", type(function).__name__))


def entrywise(key: str, function: Callable[..., Any]) -> Function:
    """Return `function`, or an adapter of it, that maps an array of any shape entry by entry."""
    if isinstance(function, NotStored):
        return function
    name, x = f"{key} = {function_name(function)}", _probe_points(101)
    for candidate in function, _Adapter(function), _Adapter(function, takes_one_number=True):
        try:
            values = _evaluate(candidate, x)
            singly = np.concatenate([_evaluate(candidate, entry) for entry in x[:, None]])
            stacked = _evaluate(candidate, np.stack([x, x]))
        except Exception as error:  # the user's code may raise anything
            fault = f"it fails with {type(error).__name__} ({error})"
            continue
        _require_finite(name, x, values)
        if np.allclose([singly, *stacked], values, rtol=1e-6, atol=1e-12):
            return candidate
        fault = "its value at one entry depends on the others, or on chance"
        break
    raise InputError(f"{name}: {fault}; give a function that maps each real number to a real.")


def as_given(function: Function) -> Callable[..., Any]:
    """Return the user's function, without the adapter that `entrywise` may have put round it."""
    return function.function if isinstance(function, _Adapter) else function


def require_declared_jumps(key: str, phi: Function, kinks: Sequence[float]) -> None:
    """Refuse a φ that jumps away from its `kinks`, where the solver would smear the jump."""
    if isinstance(phi, NotStored):
        return
    name, declared = f"{key}.function", np.array(kinks)
    x = np.unique([*_probe_points(2001), *(declared - _KINK_WIDTH), *(declared + _KINK_WIDTH)])
    try:
        points = np.append(x, declared)
        _require_finite(name, points, _evaluate(phi, points))
        places, sizes = _jumps(phi, x)
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        fault = f"{name} fails with {type(error).__name__} ({error})"
        remedy = "give a function that is defined for every real number"
        raise InputError(f"{fault}: {remedy}.") from error
    undeclared = ~(abs(places[:, None] - declared) <= _KINK_WIDTH).any(axis=1)
    if undeclared.any():
        first_places = np.unique(places[undeclared].round(11))[:6] + 0
        where = ", ".join(f"{place:.12g}" for place in first_places)
        raise InputError(
            f"{key}.kinks = {list(kinks)}: the function jumps at x = {where} "
            f"(by up to {sizes[undeclared].max():.3g}); add every jump and corner to kinks."
        )


@lru_cache(maxsize=64)
def checked_kinks(key: str, formula: Formula) -> tuple[float, ...]:
    """Return where a formula in x may jump or have a corner. Refuse one that is not finite."""
    name, x = f"{key} = {shown(formula.text)}", _grid()
    _require_finite(name, x[abs(x) <= _REACH], formula(x[abs(x) <= _REACH]))
    kinks, reach = find_kinks(formula, x, MAX_KINKS)
    if reach <= _REACH:
        fault = f"it has over {MAX_KINKS:,} jumps and corners within ±{reach:.3g}"
        raise refusal(key, formula.text, f"{fault}; give fewer, as by clip(x, -3, 3) in place of x")
    near = kinks[abs(kinks) <= _REACH]
    points = np.concatenate([near, (near[1:] + near[:-1]) / 2])
    _require_finite(name, points, formula(points))
    closer, close = (
        abs(formula(near + np.outer([-gap, gap], 1 + abs(near)))) for gap in (1e-14, 1e-11)
    )
    for pole in near[(closer > 3 * close + 1e3).any(axis=0)]:
        raise InputError(f"{name} has a pole at x = {pole:.6g}, or nearly: level it off there.")
    return tuple(kinks.tolist())


@lru_cache(maxsize=64)
def is_odd_formula(formula: Formula, kinks: tuple[float, ...]) -> bool:
    """Return `is_odd` of a formula, which the many problems of a search or a sweep share."""
    return is_odd(formula, kinks)


@cache
def _grid() -> Floats:
    """Return the points on which a formula is searched: 0.002 apart, and closer near 0."""
    graded = np.sinh(np.arange(0, np.arcsinh(LARGEST_COORDINATE), 2e-3))
    half = np.union1d(graded, np.geomspace(1e-14, 0.02, 300))
    return np.concatenate([-half[:0:-1], half])


def _jumps(phi: Function, x: Floats) -> tuple[Floats, Floats]:
    """Zoom in on the oddest fifth of each interval: only a jump's rise does not shrink."""
    left, right, rows, rises = x[:-1], x[1:], np.arange(len(x) - 1), []
    for _ in range(15):
        points = np.linspace(left, right, 6, axis=1)
        values = _evaluate(phi, points)
        steps = np.diff(values)
        oddest = abs(steps - np.median(steps, axis=1, keepdims=True)).argmax(axis=1)
        left, right = points[rows, oddest], points[rows, oddest + 1]
        rises.append(abs(steps[rows, oddest]))
    size = abs(values[:, 0]) + abs(_evaluate(phi, x[abs(x) < 3])).max()
    jumps = (rises[-1] > 1e-6 * size) & (rises[-1] > 0.9 * rises[-4])
    return left[jumps], rises[-1][jumps]


def _probe_points(count: int) -> Floats:
    """Return points at which to try a function. They are dense near 0, and include it."""
    half = np.sinh(np.linspace(0, np.arcsinh(_REACH), count // 2 + 1))
    return np.concatenate([-half[:0:-1], half])


def _evaluate(function: Callable[..., Any], x: Floats) -> Floats:
    argument = x.copy()
    with np.errstate(all="ignore"):
        values = function(argument)
    if not isinstance(values, np.ndarray) or values.shape != x.shape or values.dtype != float:
        raise TypeError("the result is not a real array of the argument's shape")
    if not np.array_equal(argument, x):
        raise TypeError("it changes its argument")
    return values


def _require_finite(name: str, x: Floats, values: Floats) -> None:
    faults = np.flatnonzero(~np.isfinite(values))
    if faults.size:
        i = faults[abs(x[faults]).argmin()]
        raise InputError(f"{name} gives {values[i]} at x = {x[i]:.6g}: make it finite there.")
