"""Symmetries and invariants, on seeded random problems."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from validation import random_problems
from validation.reference.solution import STORED, Solution, true_error

TOL, EDGES = 1e-3, np.linspace(-4, 4, 41)


def solve(problem, times, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)
        return mf.solve(problem, times, bins=EDGES, tol=TOL, **keywords)


def with_atoms(problem, atoms, weights):
    return problem.replace({"prior": {"atoms": atoms, "weights": weights}})


@pytest.fixture(scope="module", params=range(4))
def case(request):
    family = ("one", "two, joint")[request.param % 2]
    keys, times = random_problems.draw(np.random.default_rng([1, request.param]), family)
    problem = mf.Problem(**keys)
    return problem, times, solve(problem, times)


def test_mass_positivity_and_the_norm(case):
    problem, _, result = case
    mass = Solution.of(result).mass
    total = mass.reshape(*mass.shape[:2], -1).sum(-1) + result.outside_mass.values
    assert abs(total - 1).max() < 1e-12
    assert min(result[name].min() for name in ("density", "marginal", "outside_mass")) >= 0
    assert 0 < abs(result.second_moment - np.eye(problem.k)).max() < TOL


def test_mirroring_x_and_u(case):
    problem, times, result = case
    mirrored = solve(with_atoms(problem, -problem.prior.atoms, problem.prior.weights), times)
    expected = Solution.of(result)
    flipped = np.flip(expected.mass, tuple(range(2, 2 + problem.k)))
    assert true_error(mirrored, expected._replace(mass=flipped)).max() < TOL


def test_permuting_atoms(case):
    problem, times, result = case
    prior = problem.prior
    permuted = solve(with_atoms(problem, prior.atoms[::-1], prior.weights[::-1]), times)
    np.testing.assert_allclose(permuted.density[:, ::-1], result.density, atol=1e-7)


def test_splitting_an_atom(case):
    problem, times, result = case
    atoms, weights = problem.prior.atoms, problem.prior.weights
    parts = np.r_[0.3 * weights[0], 0.7 * weights[0], weights[1:]]
    split = solve(with_atoms(problem, np.vstack([atoms[:1], atoms]), parts), times)
    expected = Solution.of(result)
    doubled = expected.mass[:, [0, *range(len(atoms))]]
    assert true_error(split, expected._replace(mass=doubled)).max() < TOL


def test_stopping_and_continuing(case, tmp_path):
    problem, times, result = case
    mf.save(solve(problem, times[:1]), tmp_path / "first.nc")
    continued = solve(problem, times, start=mf.load(tmp_path / "first.nc"))
    assert true_error(continued, Solution.of(result)).max() < TOL


def test_threads_do_not_change_the_numbers(keys_of):
    problem = mf.Problem(**keys_of("sparse-l1"))
    one, two = (mf.solve(problem, [20], tol=1e-5, workers=workers) for workers in (1, 2))
    assert one.cells > 30_000  # large enough to be threaded
    xr.testing.assert_identical(one, two)


def test_many_output_times_do_not_hide_the_error_in_time(keys_of):
    problem = mf.Problem(**keys_of("strong-l1"))
    result = mf.solve(problem, np.arange(1.0, 201.0)).sel(time=[100, 200])
    assert (true_error(result, Solution.stored("strong-l1")) < result.error).all()


@pytest.mark.long
def test_another_process_gives_the_same_bits(tmp_path):
    """It loads the kernels that this one may have compiled, and its BLAS has other threads."""
    file, output = STORED / "competition-l1.toml", tmp_path / "pde.nc"
    here = mf.solve(mf.load_problem(file))
    command = [sys.executable, "-m", "meanfield_pde", "solve", file, "-o", output]
    threads = "2" if os.environ.get("OMP_NUM_THREADS") == "1" else "1"
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": threads})
    xr.testing.assert_identical(mf.load(output), here)
