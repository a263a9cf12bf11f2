"""The machinery of `validation.closures`: it must see a miss, and keep its references apart."""

import numpy as np
import pytest
import xarray as xr

from validation import closures
from validation.closure_references import cached
from validation.coupled_problems import case


def result_like(reference, error, Q=0.0, moved=0.0):
    """The reference as a result, with Q off by so much, and so much mass moved across the bins."""
    mass = reference["mass"].astype(float)
    mass[..., 0] += moved
    mass[..., -1] -= moved
    return xr.Dataset(
        {
            "Q": (("time", "estimate", "source"), reference["Q"] + Q),
            "R": (("time", "estimate", "partner"), reference["R"]),
            "marginal": (("time", "estimate", "atom", "x"), mass / np.diff(reference["edges"])),
            "error": ("time", np.full(len(mass), error)),
            "weight": ("atom", reference["weights"]),
        },
        {"edge": reference["edges"]},
    )


@pytest.mark.parametrize(
    ("error", "faults", "by_particles", "by_joint"),
    [
        (1e-2, {"Q": 2e-3, "moved": 4e-3}, False, False),
        (1e-3, {"Q": 2e-3}, True, True),
        (1e-2, {"Q": 4e-3}, True, False),
        (1e-2, {"moved": 7e-3}, False, True),  # which the particles' own noise could explain
        (1e-2, {"moved": 2e-2}, True, True),
    ],
)
def test_what_counts_as_a_miss(error, faults, by_particles, by_joint):
    _, reference = next(closures.cases("stored", 0, 1, None))
    result = result_like(reference, error, **faults)
    assert closures.against_particles(result, reference, closures.MOMENTS).missed == by_particles
    assert closures.against_joint(result, reference).missed == by_joint


def test_misses_and_many_warnings_fail():
    def failures(*outcomes):
        rows = [
            closures.Row(closures.Verdict(np.zeros(3), 1e-2, 0.5, missed, ""), warned, 1.0)
            for missed, warned in [*outcomes, *[(False, False)] * 4]
        ]
        return closures.summarize({"many": {"pairs": rows}})

    assert failures((False, True)) == []
    assert failures((True, True)) == ["many, pairs: misses on 1 of 5."]
    assert failures((False, True), (False, True)) == ["many, pairs: warnings on 2 of 6."]


def test_a_reference_is_kept_for_its_own_problem_and_settings(tmp_path):
    def kept(seed, tol, value):
        problem = case("three", seed, 0).problem
        return cached(tmp_path, "joint", problem, {"tol": tol}, lambda: {"Q": value})["Q"]

    assert [kept(0, 0.1, 1), kept(0, 0.1, 2), kept(1, 0.1, 3), kept(0, 0.2, 4)] == [1, 1, 3, 4]
