"""Which sources can be learned, at what learning rate, and from how good a start."""

import numpy as np
import xarray as xr

from meanfield_pde.equilibrium.folds import Branch
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.lone_source import LoneSource
from meanfield_pde.model.problem import Problem, require_problem, table_of
from meanfield_pde.storage.layout import make_result

Row = dict[str, float | bool]


def learnability(problem: Problem) -> xr.Dataset:
    """For each source, the fixed points of one estimate that holds it, and where they vanish.

    Parameters
    ----------
    problem : Problem
        Any score and penalty. The start and the orthogonalization play no part.

    Returns
    -------
    xarray.Dataset
        All variables lie along ``source``.

        ``critical_tau``
            The largest τ at which the source can be held, under the problem's penalty; 0 if none.
        ``learnable``
            Whether it can be held at the problem's τ.
        ``threshold_overlap``, ``stable_overlap``
            The unstable and the stable fixed point at that τ, or NaN. Learning needs a start beyond
            the first and ends on the second. They are negative if the score favours −u, as x² does
            for a source of negative skew.
        ``wrong_sign``
            Whether only the opposite score can learn the source. Its ``critical_tau`` is then 0.

        A problem that names a regularizer, even of strength 0, also gives:

        ``critical_strength``
            The largest λ at which the source can be held at the problem's τ. NaN if there is none,
            and infinite if it exceeds 1024.
        ``runaway``
            Whether the tails run away while the overlap rests at ``stable_overlap``.
    """
    problem = require_problem(problem)
    lone = [LoneSource(problem, source) for source in range(problem.p)]
    rows = [_without_penalty(source, problem.tau) for source in lone]
    if table_of(problem, "regularizer"):
        family = GibbsFamily(problem.replace({"regularizer.strength": 1.0}))
        for index, (row, source) in enumerate(zip(rows, lone, strict=True)):
            row |= {"critical_strength": np.nan, "runaway": False}
            row |= _with_penalty(problem, family, source, index)
    for row in rows:
        row["learnable"] = not np.isnan(row["stable_overlap"])
    variables = {name: ("source", np.array([row[name] for row in rows])) for name in rows[0]}
    return make_result("learnability", problem, {}, variables, {})


def _overlaps(fixed_points: list[float]) -> Row:
    threshold, stable = [0.0, *fixed_points][-2:] if fixed_points else (np.nan, np.nan)
    return {"threshold_overlap": threshold, "stable_overlap": stable}


def _without_penalty(source: LoneSource, tau: float) -> Row:
    critical = source.critical_tau[source.side]
    return {
        "critical_tau": critical,
        **_overlaps(source.fixed_points(tau) if tau < critical else []),
        "wrong_sign": source.has_wrong_sign(),
    }


def _with_penalty(problem: Problem, family: GibbsFamily, source: LoneSource, index: int) -> Row:
    scale, penalty = source.critical_tau[source.side], problem.regularizer
    if not scale:
        return {}
    branch = Branch(family, index, source.side)
    if penalty is None:
        return {"critical_strength": branch.critical_factor(problem.tau)}

    side, critical = source.side, branch.critical_tau(penalty.strength, scale)
    if penalty.function is not None and source.critical_tau[-side]:  # φ may favour one sign
        mirror = Branch(family, index, -side)
        mirrored = mirror.critical_tau(penalty.strength, scale)
        if mirrored > critical * (1 + 1e-7):
            branch, critical = mirror, mirrored
    states = branch.fixed_points(problem.tau, penalty.strength) if problem.tau < critical else []
    return {
        "critical_tau": critical,
        **_overlaps([state.overlap[index] for state in states]),
        "critical_strength": branch.critical_factor(problem.tau),
        "runaway": bool(states and states[-1].runaway),
    }
