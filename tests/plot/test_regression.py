"""Pictures of regression: its start is a point mass, and Q alone does not tell its error."""

import numpy as np
import pytest
from PIL import Image

import meanfield_pde as mf
from tests.plot.figures import legend, mesh, texts

PLAIN = mf.Problem(tau=0.5, rule={"kind": "regression", "noise": 0.5}, prior={"sparsity": [0.2]})
LASSO = PLAIN.replace(regularizer={"kind": "l1", "strength": 0.2})


@pytest.fixture(scope="module")
def both():
    return mf.solve(LASSO, [0, 1], tol=1e-2), mf.simulate(LASSO, [0, 1], n=100, runs=2)


def test_the_start_is_drawn_as_a_point_mass(both, tmp_path):
    start, later = mf.plot.marginals(*both).axes
    assert "point mass" in [text.get_text() for text in start.texts]
    assert not start.lines[0].get_ydata().any()
    assert not later.texts
    assert start.get_ylim() == later.get_ylim()

    figure = mf.plot.history(both[0])
    assert mesh(figure.axes[0]).any(axis=0).tolist() == [False, True]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["point mass"]
    (panel,) = mf.plot.waterfall(*both).axes
    assert [text.xy for text in panel.texts if text.get_text() == "point mass"] == [(0, 0.3)]
    assert not panel.lines[0].get_ydata().any()
    with Image.open(mf.plot.animation(*both, path=tmp_path / "a.gif", size=(2, 2))) as gif:
        assert gif.n_frames == 2


def test_the_start_given_u_is_a_point_mass_too(both):
    given = mf.conditional(both[0], [0, 1])
    assert [bool(panel.texts) for panel in mf.plot.marginals(given).axes] == [True, False]
    assert mesh(mf.plot.history(given).axes[1]).any(axis=0).tolist() == [False, True]


def test_a_start_with_a_second_moment_has_a_density():
    runs = mf.simulate(LASSO.replace({"initial.second_moment": 4}), [0], n=100, runs=1)
    assert not mf.plot.marginals(runs).axes[0].texts


def test_a_sweep_shows_the_error_and_where_it_diverges():
    taus = np.array([0.5, 1.0])
    with pytest.warns(Warning, match="diverges"):
        states = mf.sweep(mf.steady_states, PLAIN, {"tau": [*taus, 3]}, workers=1)
    (panel,) = mf.plot.curves(states).axes
    assert panel.get_ylabel() == "mean squared error"
    np.testing.assert_allclose(panel.lines[0].get_ydata()[:2], taus * 0.25 / (2 - taus), rtol=1e-5)
    assert legend(mf.plot.bifurcation(states).axes[0]) == ["stable", "the estimate diverges"]


def test_roc_takes_a_sweep_that_measured_its_runs():
    def measured(problem):
        return mf.recovery(mf.simulate(problem, [1], n=100, runs=2).drop_vars("Q_path"))

    sweep = mf.sweep(measured, LASSO, {"tau": [0.5]}, workers=1)
    assert legend(mf.plot.roc(sweep).axes[0]) == [f"0.5: area {sweep.auc.mean().item():.3f}"]


def test_the_chance_is_of_the_signed_overlap(both):
    assert r"probability of $Q \geq 0.9$" in texts(mf.plot.probability(both[1]))
