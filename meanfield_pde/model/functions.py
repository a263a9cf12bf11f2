"""A user-defined score and φ, tried out before they are trusted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError

Function = Callable[[Floats], Floats]

_REACH = 50.0
_KINK_WIDTH = 1e-9


@dataclass(frozen=True)
class NotStored:
    """Stands in a stored problem where the user's function was."""

    key: str
    name: str

    @property
    def remedy(self) -> str:
        return (
            f"{self.key} was the Python function {self.name}, which a result cannot store: "
            f'give it again with problem.replace({{"{self.key}": function}}).'
        )

    def __call__(self, x: Any) -> NoReturn:
        raise InputError(self.remedy)


@dataclass(frozen=True)
class _Adapter:
    """Adapts a function that writes to its argument, needs one axis, or returns no floats."""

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
