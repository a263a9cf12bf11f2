"""Which sources can be learned, at what learning rate, and from how good a start."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import interruptible, poll
from meanfield_pde.equilibrium.folds import HeldState, Holding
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
            The largest τ at which the source can be held, under the problem's penalty; 0 if none,
            and infinite if the penalty keeps some overlap at every τ.
        ``learnable``
            Whether it can be held at the problem's τ: some stable state has an overlap with it,
            and no larger one with another source.
        ``threshold_overlap``, ``stable_overlap``
            The unstable and the stable fixed point at that τ, or NaN. Learning needs a start beyond
            the first and ends on the second. They are negative if the score or the penalty favours
            −u, as x² does for a source of negative skew. The threshold is 0 if a start without
            overlap suffices.
        ``wrong_sign``
            Whether only the opposite score can learn the source. Its ``critical_tau`` is then 0.

        A problem that names a regularizer, even of strength 0, also gives:

        ``critical_strength``
            The largest λ at which the source can be held at the problem's τ. NaN if there is none,
            and infinite if it exceeds 1024.
        ``runaway``
            Whether the tails run away while the overlap rests at ``stable_overlap``.

    Notes
    -----
    A φ that is not odd gives x a mean, and so an overlap with every component that has a mean,
    whatever the data. That overlap counts, however small: read ``stable_overlap`` too.
    """
    problem = require_problem(problem)
    with interruptible("learnability"):
        lone = [LoneSource(problem, source) for source in range(problem.p)]
        rows = [_without_penalty(source, problem.tau) for source in lone]
        if table_of(problem, "regularizer"):
            family = GibbsFamily(problem.replace({"regularizer.strength": 1.0}))
            for index, (row, source) in enumerate(zip(rows, lone, strict=True)):
                row |= _with_penalty(problem, Holding(family, source, index), row)
    for row in rows:
        row["learnable"] = not np.isnan(row["stable_overlap"])
    variables = {name: ("source", np.array([row[name] for row in rows])) for name in rows[0]}
    return make_result("learnability", problem, {}, variables, {})


def critical_taus(problem: Problem) -> Floats:
    """The ``critical_tau`` of `learnability`, without the work for its other variables."""
    lone = [LoneSource(problem, source) for source in range(problem.p)]
    if (penalty := problem.regularizer) is None:
        return np.array([source.critical_tau[source.side] for source in lone])
    family = GibbsFamily(problem.replace({"regularizer.strength": 1.0}))
    holdings = (Holding(family, source, index) for index, source in enumerate(lone))
    return np.array([_fold(holding, problem.tau, penalty.strength)[1] for holding in holdings])


def _fold(holding: Holding, tau: float, strength: float) -> tuple[HeldState | None, float]:
    """The state at this τ, and the critical τ.

    A branch may vanish and come back, so the critical values do not say whether it is here.
    """
    poll()
    state = holding.state(tau, strength)
    return state, holding.critical_tau(strength, tau if state else None)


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


def _with_penalty(problem: Problem, holding: Holding, plain: Row) -> Row:
    tau, penalty = problem.tau, problem.regularizer
    if penalty is None:
        held_at = None if np.isnan(plain["stable_overlap"]) else 0.0
        return {"critical_strength": holding.critical_strength(tau, held_at), "runaway": False}

    state, critical = _fold(holding, tau, penalty.strength)
    return {
        "critical_tau": critical,
        **_overlaps([state.threshold, state.overlap] if state else []),
        "wrong_sign": plain["wrong_sign"] and not critical,
        "critical_strength": holding.critical_strength(tau, penalty.strength if state else None),
        "runaway": bool(state and state.runaway),
    }
