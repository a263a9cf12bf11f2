"""The layout that all results share."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem

FORMAT_VERSION = 1
PATH_POINTS = 501

Variables = dict[str, Any]  # name -> (dimensions, values)

_COUNTED_FROM_ONE = ("estimate", "partner", "source")


def path_times(first: float, last: float) -> Floats:
    """The dense axis `path_time` of `Q_path` and `R_path`."""
    return np.linspace(first, last, PATH_POINTS if last > first else 1)


def density_variables(
    problem: Problem,
    edges: Floats,
    *,
    joint: Floats | None,
    marginal: Floats,
    outside: Floats,
    along: str = "time",
) -> tuple[Variables, Variables]:
    """The variables and the coordinates of a binned density.

    Parameters
    ----------
    joint : (along, atom, bin, ...) or None
        The probability of each bin, given the atom.
    marginal : (along, estimate, atom, bin)
        The same for one coordinate, wherever the others lie.
    outside : (along, atom)
        The probability that `joint` misses.
    """
    widths, centres = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    variables: Variables = {
        "marginal": ((along, "estimate", "atom", "x"), marginal / widths),
        "outside_mass": ((along, "atom"), outside),
        "weight": ("atom", problem.prior.weights.copy()),
        "u": (("atom", "source"), problem.prior.atoms.copy()),
    }
    coordinates: Variables = {"x": centres, "edge": edges}
    if joint is not None:
        axes = [f"x{i + 1}" for i in range(joint.ndim - 2)]
        volumes = np.prod(np.meshgrid(*[widths] * len(axes), indexing="ij"), axis=0)
        variables = {"density": ((along, "atom", *axes), joint / volumes), **variables}
        coordinates |= dict.fromkeys(axes, centres)
    return variables, coordinates


def make_result(
    kind: str,
    problem: Problem,
    settings: Mapping[str, Any],
    variables: Variables,
    coordinates: Variables,
) -> xr.Dataset:
    """A dataset that records how it was made: `kind` is the call, `settings` its keywords."""
    result = xr.Dataset(variables, coordinates)
    for name in (*_COUNTED_FROM_ONE, "atom"):
        if name in result.dims and name not in result.coords:
            result.coords[name] = np.arange(result.sizes[name]) + (name in _COUNTED_FROM_ONE)
    result.attrs = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "problem": json.dumps(problem.to_dict(), default=_plain),
        "settings": json.dumps(dict(settings), default=_plain),
    }
    return result


def stored_problem(result: xr.Dataset) -> Problem:
    """The problem that gave this result."""
    return Problem(**json.loads(result.attrs["problem"]))


def stored_settings(result: xr.Dataset) -> dict[str, Any]:
    """The keywords that give this result again."""
    return dict(json.loads(result.attrs["settings"]))


def require_result(value: Any, kinds: str | Collection[str] | None, name: str) -> xr.Dataset:
    """The argument `name`, if it is a result of one of the calls `kinds` (None: of any)."""
    kinds = [kinds] if isinstance(kinds, str) else kinds
    wanted = "a result" + (f" of {' or '.join(kinds)}" if kinds else "")
    if not isinstance(value, xr.Dataset) or "kind" not in value.attrs:
        raise InputError(f"{name} is a {type(value).__name__}: give {wanted}.")
    if kinds and value.attrs["kind"] not in kinds:
        raise InputError(f"{name} is a result of {value.attrs['kind']}: give {wanted}.")
    return value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
