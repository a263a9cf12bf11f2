"""Which pictures suit the stored results, and the calls that draw them."""

import inspect
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

import meanfield_pde as mf
from meanfield_pde.errors import InputError
from meanfield_pde.model.dotted import names_at
from meanfield_pde.model.problem import keys_of
from meanfield_pde.storage.layout import stored_problem, stored_settings
from meanfield_pde.storage.swept import open_keys, runs_from

# The default is the first that the results allow.
_OF_A_SWEEP = ("bifurcation", "phase-diagram", "curves", "overlay", "overlaps", "roc", "schedule")
_OF_ONE_RUN = (
    "phase-portrait",
    "joint",
    "marginals",
    "overlaps",
    "staircase",
    "competition",
    "learnability",
    "roc",
    "schedule",
)
_OF_A_PAIR = ("joint", "marginals", "overlaps")
_OF_MANY_ESTIMATES = ("marginals", "overlaps", "overlap-matrix", "joint")
_OF_MANY_FILES = ("overlay", "roc", "overlaps", "schedule", "penalty")
_TAKE_TWO_FILES = (*_OF_A_PAIR, "overlap-matrix", "animation", "probability", "waterfall", "law")
_MOST_JOINT = 3  # the estimates that one picture of the joint density shows in full


def draw_figures(
    kind: str | None, results: dict[Path, xr.Dataset], given: dict[str, Any], every: bool
) -> dict[str, Figure]:
    """Draw the `kind`, or else the first of the usual kinds that can be drawn, or `every` one."""
    figures, refusals = {}, []
    for name in [kind] if kind else _usual_kinds(list(results.values())):
        try:
            figures[name] = draw_kind(name, results, given)
        except InputError as error:
            refusals.append(f"{name}: {error}")
        if figures and not every:
            break
    if not figures:
        if any(".isel(" in text for text in refusals):
            refusals.append("Here, --at KEY=VALUE chooses a value of a sweep's key.")
        raise InputError("\n".join(["Nothing can be drawn.", *refusals]))
    return figures


def _usual_kinds(results: list[xr.Dataset]) -> tuple[str, ...]:
    first, is_lone = results[0], len(results) == 1
    if any("snr" in each for each in results):  # an information limit
        return ("curves", "errors") if is_lone and open_keys(first) else ("errors", "best-score")
    usual: tuple[str, ...] = _OF_A_SWEEP if open_keys(first) else _OF_ONE_RUN
    if not is_lone:
        usual = _OF_A_PAIR if len(results) == 2 else _OF_MANY_FILES
    k = first.sizes.get("estimate", 0)
    if k > _MOST_JOINT and "joint" in usual and "Q" in first:
        usual = (*_OF_MANY_ESTIMATES, "roc", "schedule") if is_lone else _OF_MANY_ESTIMATES
    if k == 1:  # it would repeat the marginals
        usual = _without("joint", usual)
    has_searched = "constant_tau" in first or "constant_strength" in first
    if is_lone and first.attrs["kind"] == "optimize" and has_searched:
        usual = ("schedule", *_without("schedule", usual))
    elif not any(map(_has_a_schedule, results)):
        usual = _without("schedule", usual)
    if is_lone and first.attrs["kind"] == "optimize" and _has_a_searched_shape(first):
        usual = ("penalty", *usual)
    if "ensemble" in map(runs_from, results):
        return ("probability", *usual) if open_keys(first) else (*usual, "probability")
    return (*usual, "probability") if all("probability" in each for each in results) else usual


def _without(kind: str, kinds: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(other for other in kinds if other != kind)


def _has_a_searched_shape(optimum: xr.Dataset) -> bool:
    """Say whether `optimize` searched a number on which the shape of φ depends."""
    names = names_at(keys_of(stored_problem(optimum)), "regularizer.formula")
    of_formula = {f"parameters.{name}" for name in names}
    return any(
        key in of_formula or (key.startswith("regularizer.") and ".strength" not in key)
        for key in stored_settings(optimum)["over"]
    )


def _has_a_schedule(result: xr.Dataset) -> bool:
    """Say whether τ or λ changes with time. Constants get a picture only on request."""
    paths = [result[name] for name in ("tau_path", "strength_path") if name in result]
    return any(
        (abs(path.diff("path_time")) > 0).any() for path in paths if "path_time" in path.dims
    )


def draw_kind(kind: str, results: dict[Path, xr.Dataset], given: dict[str, Any]) -> Any:
    function, datasets = getattr(mf.plot, kind.replace("-", "_")), list(results.values())
    takes, keywords = inspect.signature(function).parameters, dict(given)
    if "time" in takes and len(given.get("times", ())) == 1:
        (keywords["time"],) = keywords.pop("times")
    if unknown := [name for name in keywords if name not in takes]:
        raise InputError(f"This picture does not take that --{unknown[0].replace('_', '-')}.")
    if any(result.sizes.get("branch") == 0 for result in datasets):
        raise InputError("This result has no steady state to draw.")
    if kind == "roc":
        datasets = [r if "auc" in r else mf.recovery(r) for r in datasets]
    is_pair = kind in _TAKE_TWO_FILES and _are_theory_and_runs(datasets)
    if kind in (*_OF_MANY_FILES, "errors") and len(datasets) > 1 and not is_pair:
        stems = [file.stem for file in results]
        labels = stems if len(set(stems)) == len(stems) else map(str, results)
        return function(dict(zip(labels, datasets, strict=True)), **keywords)
    if len(datasets) > (most := 2 if kind in _TAKE_TWO_FILES else 1):
        raise InputError(f"This picture takes at most {most} file(s).")
    return function(*datasets, **keywords)


def _are_theory_and_runs(results: list[xr.Dataset]) -> bool:
    of_runs = sorted("run" in result.dims for result in results)
    ensembles = [runs_from(result) for result in results].count("ensemble")
    return of_runs == [False, True] or (of_runs == [True, True] and ensembles == 1)
