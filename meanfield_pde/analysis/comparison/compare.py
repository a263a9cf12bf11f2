"""`compare`: whether SGD agrees with the theory, to within what chance explains.

Each entry of Q gets Student's test on its r runs, pooling the predicted and the measured variance:

    t = (|mean Q − Q of the theory| − allowances) √r / spread

The allowances are the theory's error, the O(1/n) bias, a user's U and the rounding to whole steps.
With no orthogonalization, each entry of S − QQᵀ gets the same test, and so does a share of exact
zeros, in `zeros`. The densities are judged in `distances`.
"""

import math

import numpy as np
import xarray as xr
from scipy import special

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.comparison.alignment import comparable
from meanfield_pde.analysis.comparison.distances import Distances
from meanfield_pde.analysis.comparison.sampled_prior import granted_for_U
from meanfield_pde.analysis.comparison.spread import Spread, moment_sizes, predicted_spread
from meanfield_pde.analysis.comparison.verdict import law_name, verdict
from meanfield_pde.analysis.comparison.zeros import uncounted_zeros, zero_test
from meanfield_pde.analysis.needed_dimension import needed_dimension
from meanfield_pde.errors import InputError
from meanfield_pde.storage.layout import (
    RUN_KINDS,
    Variables,
    derived_result,
    recipe,
    stored_settings,
)
from meanfield_pde.storage.swept import as_point

_FALSE_ALARM = 0.005  # for all the moments at all times, and as much again for the density

_LEAST_ERROR = 1e-6  # granted to a theory that claims less, or nothing
_MOST_ERROR = 0.1
_BIAS = 5.0  # the mean of Q is off the limit by O(1/n): this many spreads of one run, over √n
_STUDENT_TESTS = {"Q": "Q", "variance": "the second moment", "zero": "the share of zeros"}


def compare(pde: xr.Dataset, sgd: xr.Dataset) -> xr.Dataset:
    """Judge a simulation against the theory. Their problems may differ: that tests a model.

    Parameters
    ----------
    pde : Dataset
        From `solve`, `solve_overlap` or `fluctuations`.
    sgd : Dataset
        From `simulate`, `from_estimates` or `ensemble`. The times of one result must all be among
        those of the other. If both hold marginals, their bins must be the same; if not, Q alone is
        judged. The joint density is judged too if both hold one. If their priors have different
        classes of rows, the pooled densities are judged.

    Returns
    -------
    Dataset
        Along `time`: `agrees`; `distance`, the weighted L1 distance between the densities, with
        the `sampling_distance` that counting alone would give, the `expected_distance` with the
        spread over runs, and the `distance_limit`; `Q_distance`, the largest gap in Q in
        standard errors, and its `Q_limit`. `marginal_distance` and `marginal_limit` are (time,
        estimate), and `Q_difference`, `Q_standard_error` and `Q_std` (time, estimate, source).
        `Q_std` is the spread of one run by which Q is judged: the predicted one, pooled with the
        measured one. `Q_standard_error` is from the runs alone, unless there is only one.
        Without joint densities, `distance` and its companions are those of the marginal that is
        largest against its limit. The attribute `verdict` says it in words, and also if
        n is so small that one step jumps over a feature of φ.

        With no orthogonalization the second moment S is judged too, by S − QQᵀ, the variance of x
        about Q u. `variance_distance` has the limit `Q_limit`, and `variance_difference`,
        `variance_standard_error` and `variance_std` are (time, estimate, partner).

        If either has a `zero_mass`, that is one more cell in the distances, and the share of exact
        zeros is judged too. Along `time`, `zero_share` is that of the runs, and `zero_difference`,
        `zero_standard_error`, `zero_std` and `zero_distance` are as for Q, limited by `Q_limit`.
    """
    given, (pde, sgd) = (pde, sgd), comparable(pde, sgd)
    times = pde["time"].to_numpy()
    theory, runs = sorted(map(as_point, given), key=lambda point: point.attrs["kind"] in RUN_KINDS)
    needed = needed_dimension(theory, times[-1])
    error = np.maximum(pde["error"].to_numpy() if "error" in pde else 0 * times, _LEAST_ERROR)
    _require_accuracy(pde, error)
    predicted = predicted_spread(pde, sgd)
    variables = _moments(pde, sgd, error, predicted)
    if "zero_mass" in pde:
        variables |= zero_test(pde, sgd, error, predicted.of_zeros, predicted.freedom, _BIAS)
    is_judged = np.isfinite(variables["Q_limit"][1])
    fails = {
        what: variables[f"{name}_distance"][1] > variables["Q_limit"][1]
        for name, what in _STUDENT_TESTS.items()
        if f"{name}_distance" in variables and is_judged.any()
    }
    if "marginal" in pde:
        variables = _densities(pde, sgd, error) | variables
        joint = variables["distance"][1] <= variables["distance_limit"][1]
        marginals = variables["marginal_distance"][1] <= variables["marginal_limit"][1]
        law = law_name(pde, ~marginals.all(0))
        fails[law] = ~(joint & marginals.all(1))
    elif not is_judged.any():
        raise InputError(
            f"sgd has runs = 1, and its spread cannot be predicted, since {predicted.lacking}: "
            "simulate with runs = 8, or at least 2."
        )
    agrees = ~np.any(list(fails.values()), axis=0)
    dims = [dim for dim in ("time", "estimate", "source", "partner") if dim in pde.dims]
    coordinates = {dim: pde[dim].to_numpy() for dim in dims}
    result = xr.Dataset({"agrees": ("time", agrees), **variables}, coordinates)
    result = derived_result("compare", pde, {"pde": recipe(pde), "sgd": recipe(sgd)}, result)
    words = verdict(pde, sgd, result, fails, predicted.lacking, needed, uncounted_zeros(runs))
    return result.assign_attrs(verdict=words)


def _require_accuracy(pde: xr.Dataset, error: Floats) -> None:
    if error.max() <= _MOST_ERROR:
        return
    remedy = f"solve again to the end, with a tol below {_MOST_ERROR}"
    if np.isfinite(error).all() and np.max(pde.get("closure_error", 0)) > error.max() / 2:
        remedy = "most of it is the closure's, so solve by a higher method, or to an earlier time"
    raise InputError(
        f"pde has an error of {error.max():.2g}, which would excuse any simulation: {remedy}."
    )


def _student(freedom: float, tests: int) -> float:
    """Return the two-sided quantile that keeps `_FALSE_ALARM` over so many tests."""
    return -float(special.stdtrit(freedom, _FALSE_ALARM / tests / 2)) if freedom else math.nan


def _densities(pde: xr.Dataset, sgd: xr.Dataset, error: Floats) -> Variables:
    """Judge the laws. A joint density with its marginals counts as one, and else each marginal."""
    times, estimates, _ = pde["Q"].shape
    laws, freedom = 1 if "density" in pde else estimates, stored_settings(sgd)["runs"] - 1
    distances = Distances(pde, sgd, _student(freedom, times * laws), laws)
    if "second_moment" in pde and not pde["start"][:, pde.sizes["source"] :].any():
        steps = pde["time"].to_numpy() * stored_settings(sgd)["n"]
        error = error + 2 * ((steps > 0) & (np.rint(steps) == 0))  # SGD is still a point mass
    marginal = np.array(
        [[distances.marginal(time, i) for i in range(estimates)] for time in range(times)]
    )
    marginal_found, marginal_limit = marginal[..., 0], marginal[..., -1] + error[:, None]
    if "density" in pde:
        found, sampling, expected, limit = np.transpose([distances.joint(t) for t in range(times)])
        limit = limit + np.maximum(error, np.asarray(pde.get("density_error", 0)))
    else:
        worst = np.arange(times), (marginal_found / marginal_limit).argmax(axis=1)
        (found, sampling, expected, _), limit = marginal[worst].T, marginal_limit[worst]
    return {
        "distance": ("time", found),
        "sampling_distance": ("time", sampling),
        "expected_distance": ("time", expected),
        "distance_limit": ("time", limit),
        "marginal_distance": (("time", "estimate"), marginal_found),
        "marginal_limit": (("time", "estimate"), marginal_limit),
    }


def _moments(pde: xr.Dataset, sgd: xr.Dataset, error: Floats, predicted: Spread) -> Variables:
    """Return Student's test of each entry of the `judged_moments`."""
    found, runs, n = sgd["moments"].to_numpy(), sgd.sizes["run"], stored_settings(sgd)["n"]
    difference, squares = found.mean(0) - pde["moments"].to_numpy(), runs * found.var(0)
    freedom = predicted.freedom + runs - 1
    pooled = predicted.freedom[:, None, None] * predicted.variance + squares
    spread = np.sqrt(pooled / np.where(freedom, freedom, np.nan)[:, None, None])
    p, granted = pde.sizes["source"], error[:, None, None] * moment_sizes(pde)
    granted[..., p:] *= 3  # S and both factors of QQᵀ may be off
    granted += _BIAS * spread / math.sqrt(n) + granted_for_U(sgd, spread) + _rounding(pde, n)
    gap = np.maximum(abs(difference) - granted, 0)
    with np.errstate(divide="ignore"):  # runs that are all alike and yet off are infinitely far
        distance = np.divide(gap * math.sqrt(runs), spread, out=np.zeros_like(gap), where=gap != 0)
    standard_error = (np.sqrt(squares / (runs - 1)) if runs > 1 else spread) / math.sqrt(runs)
    tests = gap.size + len(gap) * ("zero_mass" in pde)
    variables: Variables = {"Q_limit": ("time", np.array([_student(f, tests) for f in freedom]))}
    for name, axis, part in ("Q", "source", slice(p)), ("variance", "partner", slice(p, None)):
        if axis in pde.dims:
            entries = ("time", "estimate", axis)
            variables |= {
                f"{name}_distance": ("time", distance[..., part].max((1, 2))),
                f"{name}_difference": (entries, difference[..., part]),
                f"{name}_standard_error": (entries, standard_error[..., part]),
                f"{name}_std": (entries, spread[..., part]),
            }
    return variables


def _rounding(pde: xr.Dataset, n: int) -> Floats:
    """Return how far the moments move from each time to its nearest step, as in the first few."""
    steps = pde["time"].to_numpy() * n
    share = abs(steps - np.rint(steps)) / np.where(steps, steps, 1)
    return np.asarray(share[:, None, None] * abs(pde["moments"] - pde["start"]).to_numpy())
