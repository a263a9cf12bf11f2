"""The call that a sweep is given: its name, its parameters, its bins and the variables to keep."""

import inspect
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal, suggestion
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import least_rate, output_edges
from meanfield_pde.storage.swept_values import N


def checked_parameters(
    call: Any, problem: Problem, keywords: dict[str, Any], sweeps_n: bool
) -> list[str]:
    """Return the names of the call's parameters, once it is known to take the keywords."""
    if not callable(call):
        raise refusal("call", call, "give a function of the problem, such as mf.solve")
    signature = inspect.signature(call)
    supplied = dict.fromkeys({"seed", "workers", "progress"} & signature.parameters.keys())
    if sweeps_n:
        _require_free_n(call, keywords)
        supplied[N] = None
    try:
        signature.bind(problem, **supplied | keywords)
    except TypeError as error:
        names = list(signature.parameters)[1:]
        unknown = [name for name in keywords if name not in names]
        remedy = f"; {suggestion(unknown[0], names)}" if unknown and names else ""
        raise InputError(f"{call_name(call)}(problem, ...): {error}{remedy}.") from None
    return list(signature.parameters)


def _require_free_n(call: Any, keywords: dict[str, Any]) -> None:
    if N in keywords:
        raise refusal(N, keywords[N], "the grid gives n too, so leave one of them out")
    try:
        inspect.signature(call).bind_partial(n=None)
    except TypeError:
        raise InputError(
            f"The grid has n, and {call_name(call)} takes none: sweep simulate, ensemble or "
            "fluctuations over it."
        ) from None


def call_name(call: Any) -> str:
    """Return the public name of one of our calls, or a mark that the function is the user's."""
    name = getattr(call, "__name__", type(call).__name__)
    # Not by `__module__`, which a user's wrapper may copy from the call that it wraps.
    ours = getattr(call, "__globals__", {}).get("__name__", "").startswith("meanfield_pde.")
    return name if ours else f"<function {name}>"


def checked_keep(keep: Any) -> tuple[str, ...] | None:
    if keep is None:
        return None
    names = [keep] if isinstance(keep, str) else keep
    if not isinstance(names, Sequence) or not names or not all(isinstance(n, str) for n in names):
        raise refusal("keep", keep, "give the names of variables, as ['Q', 'R']")
    return tuple(dict.fromkeys(names))


def shared_edges(problems: Collection[Problem], bins: Any, always: bool) -> Floats | None:
    """Return the widest of the points' default ranges at their finest width.

    None if they agree anyway, unless they are `always` needed.
    """
    ends = np.array([output_edges(problem, bins)[[0, 1, -1]] for problem in problems])
    if (ends == ends[0]).all() and not always:
        return None
    # The joint density of three estimates allows the fewest bins.
    finest = min(problems, key=lambda problem: (problem.k != 3, -problem.k, least_rate(problem)))
    return output_edges(finest.replace({"output.limits": [ends.min(), ends.max()]}), bins)
