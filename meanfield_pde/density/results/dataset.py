"""A run as a dataset."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from math import comb
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, unbounded
from meanfield_pde.algorithms.trajectory import PATH_TOLERANCE, linear_spacing
from meanfield_pde.density.error_control.joint_record import JointRecord
from meanfield_pde.density.error_control.refinement import Refinement
from meanfield_pde.density.error_control.run import Run
from meanfield_pde.density.grid.marginals import Marginals, marginals_on_bins, weighted_distance
from meanfield_pde.density.method import Marginal
from meanfield_pde.density.methods import AnyState
from meanfield_pde.density.mixture.method import NodeState
from meanfield_pde.density.results.checkpoint import checkpoint_variables
from meanfield_pde.density.results.history import (
    History,
    coefficient_table,
    entries_at,
    stored_history,
    unpacked,
    until,
)
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.storage.axes import finer_path_times, path_times
from meanfield_pde.storage.coefficients import coefficient_variables, phi_variables
from meanfield_pde.storage.fine_axis import Cells, all_edges, fine_edges, fine_variables
from meanfield_pde.storage.layout import Variables, density_variables, make_result, pair_variables
from meanfield_pde.storage.node_laws import law_variables
from meanfield_pde.storage.schedule_paths import schedule_times, schedule_variables
from meanfield_pde.storage.stages import stages_of

# The least error of a pair's law, in units of `closure_error` and of `error`.
_OF_THE_CLOSURE, _OF_THE_MARGINALS = 10, 3


def as_dataset(
    refinement: Refinement[AnyState],
    problem: Problem,
    schedules: Schedules,
    settings: Mapping[str, Any],
    pair_edges: Floats | None,
    start: xr.Dataset | None = None,
) -> xr.Dataset | None:
    """Return the best run so far, at the times that it reached; None if it reached none.

    `start` is the result that it continues.
    """
    run = refinement.best
    if run is None or run.state is None:
        return None
    reached = slice(run.reached)
    variables, coordinates = binned_variables(refinement, problem, pair_edges)
    Q, R, *free = curves = run.path.interpolants()
    steps = np.unique(run.path.times.clip(max=run.state.time))
    is_smooth = ~np.isin(steps[1:], schedules.breakpoints)  # a node lies just before each of these
    span, segments = (steps[0], steps[-1]), (steps[:-1][is_smooth], steps[1:][is_smooth])
    dense = np.union1d(path_times(*span), schedule_times(schedules, *span))
    if is_smooth.any():
        tolerance = min(settings["tol"] / 4, PATH_TOLERANCE)
        spacings = np.min([linear_spacing(curve, *segments, tolerance) for curve in curves], 0)
        dense = np.union1d(dense, finer_path_times(*span, *segments, spacings))
    variables |= {
        "Q": (("time", "estimate", "source"), run.Q[reached]),
        "R": (("time", "estimate", "partner"), run.R[reached]),
        "second_moment": (("time", "estimate", "partner"), run.second[reached]),
        "runaway": (("time", "estimate"), run.flags[reached]),
        "Q_path": (("path_time", "estimate", "source"), Q(dense)),
        "R_path": (("path_time", "estimate", "partner"), R(dense)),
        **schedule_variables(schedules, dense),
        "cells": run.most_cells,
        "steps": run.path.steps,
    }
    for second in free:
        variables["second_moment_path"] = ("path_time", "estimate", "partner"), second(dense)
    history = history_of(refinement)
    A, B, D, _ = unpacked(entries_at(history.best, dense), problem.k, problem.p)
    variables |= coefficient_variables("path_time", A, B, D)
    if start is None:
        variables |= history.variables()
    elif earlier := stored_history(start):
        variables |= history.after(earlier).variables()
    stage = 0 if start is None else len(stages_of(start))
    variables |= phi_variables(problem.regularizer, stage, start)
    laws = [each.at_nodes[reached] for each in (run, refinement.witness or run)]
    variables |= law_variables(laws, refinement.witness_margin[reached])
    if "zero_mass" in variables:
        variables["law_threshold"] = "time", run.thresholds[reached]
        variables["state_threshold"] = run.equation.threshold(run.state.time)
    if refinement.checkpoint is not None:
        variables |= checkpoint_variables(refinement.checkpoint)
    coordinates |= {"path_time": dense}
    return make_result("solve", problem, settings, variables, coordinates)


def binned_variables(
    refinement: Refinement[AnyState], problem: Problem, pair_edges: Floats | None
) -> tuple[Variables, Variables]:
    """Return the best run's laws on all their bins, with their errors, and the coordinates."""
    run = refinement.best
    assert run is not None
    reached, joint_error = slice(run.reached), refinement.joint_error[: run.reached].copy()
    marginals = _over_time(run)
    fine, fine_axis = _fine_marginal(run, marginals)  # while the joint density takes no room
    if run.joint:
        variables, coordinates = _joint_density(run, run.joint.whole(), marginals, problem)
        variables["density_error"] = "time", joint_error
    else:
        variables, coordinates = _marginals_alone(run, marginals, problem)
        variables["closure_error"] = "time", refinement.closure_error[reached]
        variables["pair_grids"] = run.most_pair_grids
    if pair_edges is not None:
        # Copulas at given atoms add no error of their own cells to that of the marginals.
        rough = refinement.rough if run.most_pair_grids or problem.prior.law else None
        density, error = _pair_density(run, rough, pair_edges)
        pairs, pair_axes = pair_variables(problem.k, pair_edges, density)
        variables, coordinates = variables | pairs, coordinates | pair_axes
        least = np.maximum(
            _OF_THE_CLOSURE * refinement.closure_error, _OF_THE_MARGINALS * refinement.error
        )
        variables["density_error"] = "time", np.max([joint_error, error, least[reached]], axis=0)
    if np.isfinite(run.thresholds).any():
        variables["zero_mass"] = ("time", "estimate", "atom"), run.zero_mass[reached, None]
    variables |= fine | {"error": ("time", refinement.error[reached])}
    return variables, coordinates | fine_axis | {"time": run.outputs.times[reached]}


def history_of(refinement: Refinement[AnyState]) -> History:
    """Return the coefficients of the best run and of its witness, up to the last time reached."""
    run = refinement.best
    assert run is not None
    assert run.state is not None
    best, witness = (
        until(coefficient_table(each.equation, each.path.added), run.state.time)
        for each in (run, refinement.witness or run)
    )
    error, margin = refinement.error[: run.reached], np.inf
    if np.isfinite(error).all():
        gap = (error / refinement.witness_margin[: run.reached]).max()
        margin = error.max() / gap if gap else 1.0
    mixture: Any = run.method
    of_nodes = mixture.moment_error() if isinstance(run.state, NodeState) else 0.0
    return History(best, witness, margin, of_nodes)


def _joint_density(
    run: Run[AnyState], joint: JointRecord, marginals: Marginals, problem: Problem
) -> tuple[Variables, Variables]:
    reached, edges = slice(run.reached), run.outputs.edges
    marginal = _on_bins(run, marginals, edges) if run.has_loose_joint else joint.marginal[reached]
    return density_variables(
        problem,
        edges[1:-1],
        density=joint.density[reached],
        marginal=marginal[..., 1:-1],
        outside=joint.beyond[reached].sum(-1),
    )


def _marginals_alone(
    run: Run[AnyState], marginals: Marginals, problem: Problem
) -> tuple[Variables, Variables]:
    edges, marginal = run.outputs.edges[1:-1], _on_bins(run, marginals, run.outputs.edges)
    outside = np.minimum(marginal[..., [0, -1]].sum(axis=(1, 3)), 1)  # at most
    return density_variables(
        problem, edges, density=None, marginal=marginal[..., 1:-1], outside=outside
    )


def _pair_density(
    run: Run[AnyState], rough: Run[AnyState] | None, edges: Floats
) -> tuple[Floats, Floats]:
    """Return the density (time, pair, atom, bin, bin), and its error with the gap to `rough`."""
    pairs, areas = comb(run.Q.shape[1], 2), np.outer(np.diff(edges), np.diff(edges))
    density = np.empty((run.reached, pairs, len(run.weights), *areas.shape))
    errors = np.empty((run.reached, pairs))
    for time, laws in enumerate(run.pairs[: run.reached]):
        assert laws is not None
        other = rough.pairs[time] if rough else None
        others = other() if other and other is not laws else None
        for pair, (masses, error) in enumerate(laws()):
            np.divide(masses[:, 1:-1, 1:-1], areas, out=density[time, pair])
            gap = weighted_distance(masses, next(others)[0], run.weights) if others else 0.0
            errors[time, pair] = error + gap
    return density, errors.max(axis=1)


def _fine_marginal(run: Run[AnyState], marginals: Marginals) -> tuple[Variables, Variables]:
    laws = list(chain(*marginals))
    edges = fine_edges(
        Cells(faces, masses, finest=faces[1] - faces[0])
        if breaks is None
        else Cells(faces, masses, breaks[1:-1].tolist())
        for _, faces, breaks, masses in laws
        if len(faces) > 2
    )
    edges = all_edges([edges, *(law.faces for law in laws if len(law.faces) == 2)])  # a point mass
    all_bins = unbounded(edges)
    masses = _on_bins(run, marginals, all_bins)
    variables, coordinates = fine_variables(edges, masses[..., 1:-1], "time")
    if parts := [[part] for parts in run.in_support[: run.reached] for part in parts]:
        masses, _ = marginals_on_bins(parts, all_bins, np.ones(run.Q.shape[2]))
        density = masses[..., 1:-1].reshape(run.reached, *run.Q.shape[1:], -1) / np.diff(edges)
        variables["support_marginal"] = ("time", "estimate", "source", "fine_x"), density
        if np.isfinite(run.thresholds).any():
            zeros = np.array(run.zero_in_support[: run.reached])[:, None]
            variables["support_zero_mass"] = ("time", "estimate", "source"), zeros
    return variables, coordinates


def _on_bins(run: Run[AnyState], marginals: Marginals, edges: Floats) -> Floats:
    """Return the masses (time, estimate, atom, bin) of the `marginals` from `_over_time`."""
    masses, _ = marginals_on_bins(marginals, edges, np.tile(run.weights, run.reached))
    return masses.reshape(len(masses), run.reached, len(run.weights), -1).swapaxes(0, 1)


def _over_time(run: Run[AnyState]) -> Marginals:
    """Return the marginals with an atom for each time and atom, merged where they share cells."""
    out = []
    for axis in range(run.Q.shape[1]):
        alike = defaultdict[int, list[Marginal]](list)
        for time, marginals in enumerate(run.marginals[: run.reached]):
            for law in marginals[axis]:
                alike[id(law.faces)].append(law._replace(atoms=law.atoms + time * len(run.weights)))
        out.append(
            [
                parts[0]._replace(
                    atoms=np.concatenate([part.atoms for part in parts]),
                    masses=np.concatenate([part.masses for part in parts]),
                )
                for parts in alike.values()
            ]
        )
    return out
