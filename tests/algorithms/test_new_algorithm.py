"""The steps of "A new algorithm" in docs/layout.md, for the rule g = sgn(c + σε − v)."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.algorithms.algorithm import Expectations
from meanfield_pde.model import schema
from meanfield_pde.model.problem import table_of
from meanfield_pde.sgd.rules.rule import Rule


class SignOfTheError:
    finds_the_sign = is_closed_form = True
    has_loss = False

    def __init__(self, problem):
        self._noise = table_of(problem, "rule")["noise"]

    def expectations(self, Q, S):
        slope = np.sqrt(2 / np.pi / ((1 - Q) ** 2 + abs(S - Q * Q) + self._noise**2))
        return Expectations(J=-slope, psi=slope, C=np.ones((1, 1)))


def update(v, c, noise, parameters, g):
    g[0] = 1.0 if c[0] + parameters[0] * noise > v[0] else -1.0


def make_rule(problem):
    return Rule(update, parameters=(table_of(problem, "rule")["noise"],))


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setitem(schema._RULES, "sign", schema._Regression)  # it has the same keys
    files = {"algorithms": {"THEORY": SignOfTheError}, "sgd.rules": {"make_rule": make_rule}}
    for folder, names in files.items():
        monkeypatch.setitem(sys.modules, f"meanfield_pde.{folder}.sign", SimpleNamespace(**names))
    return mf.Problem(tau=0.5, rule={"kind": "sign", "noise": 0.5}, prior={"sparsity": [0.2]})


def test_its_density_agrees_with_its_sgd_and_regressions_does_not(problem):
    lasso = problem.replace(regularizer={"kind": "l1", "strength": 0.2})
    sgd = mf.simulate(lasso, [1, 8], bins=20, n=400, runs=8, seed=0)
    right, wrong = (
        mf.compare(mf.solve(each, [1, 8], bins=sgd.edge.values, tol=1e-2), sgd)
        for each in (lasso, lasso.replace({"rule.kind": "regression"}))
    )
    assert right.agrees.all()
    assert not wrong.agrees.any()


def test_its_steady_state_is_exact_though_its_drift_depends_on_the_second_moment(problem):
    found = mf.steady_states(problem.replace({"rule.noise": 0}))
    assert found.second_moment.item() == pytest.approx(1 + np.pi * 0.5**2 / 8, abs=1e-7)
    assert found.stable.item()
