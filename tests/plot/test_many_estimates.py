"""Grids of marginals, Q as a matrix, and chosen pairs."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import legend, mesh, pooled


@pytest.fixture(scope="module")
def ten(pytestconfig):
    """Estimate i takes source i + 1, and the last takes the first."""
    problem = mf.load_problem(pytestconfig.rootpath / "examples/ten-l1.toml")
    rolled = np.roll(problem.initial.overlap, 1, axis=1)
    return problem.replace({"regularizer": None, "initial.overlap": rolled, "output.times": [0, 1]})


@pytest.fixture(scope="module")
def runs(ten):
    return mf.simulate(ten, n=100, runs=2)


def labels(panels):
    return [(panel.get_xlabel(), panel.get_ylabel()) for panel in panels]


def test_ten_marginals_are_a_grid_at_the_last_time(runs):
    panels = plot.marginals(runs).axes
    assert panels[0].get_gridspec().get_geometry() == (2, 5)
    drawn = [panel.patches[0].get_data().values for panel in panels]
    np.testing.assert_array_equal(drawn, pooled(runs, "marginal")[-1])


def test_each_column_of_a_grid_has_one_time(runs):
    panels = plot.marginals(runs, times=[0, 1], estimates=[10, 1, 2, 3, 4]).axes
    assert [panel.get_title()[-1:] for panel in panels] == [*"010101", *[""] * 4]
    drawn = [panel.patches[0].get_data().values for panel in panels[:2]]
    np.testing.assert_array_equal(drawn, pooled(runs, "marginal")[:, 9])


def test_the_users_panels_still_get_a_row_for_each_estimate(runs):
    axes = plt.subplots(5, 2)[1]
    plot.marginals(runs.sel(estimate=range(1, 6)), ax=axes)
    assert [panel.get_title() for panel in axes[0]] == ["$t$ = 0", "$t$ = 1"]


def test_the_matrix_has_the_theory_the_runs_and_their_difference(ten, runs):
    theory = mf.solve_overlap(ten)
    panels = plot.overlap_matrix(runs, theory).axes[:6]
    mean = runs.Q.mean("run")
    np.testing.assert_allclose(list(map(mesh, panels)), [*theory.Q, *mean, *(mean - theory.Q)])
    assert panels[0].yaxis_inverted()
    assert panels[0].collections[0].get_clim() == (-1, 1)
    assert panels[-1].collections[0].get_clim()[1] == abs(mean - theory.Q).max()


def test_a_small_matrix_shows_its_numbers_and_each_branch(results):
    states = results.along_tau.sel(tau=0.04)
    panels = plot.overlap_matrix(states).axes[:-1]
    written = [float(panel.texts[0].get_text().strip("$")) for panel in panels]
    np.testing.assert_allclose(written, states.Q.values.ravel(), atol=0.005)
    assert ["unstable" not in panel.get_title() for panel in panels] == list(states.stable)


def test_of_a_hundred_overlaps_those_that_win_stand_out(ten, runs):
    theory = mf.solve_overlap(ten)
    panel = plot.overlaps(theory, runs).axes[0]
    bold = [line.get_ydata()[-1] for line in panel.lines if line.get_linewidth() > 1]
    np.testing.assert_allclose(bold, theory.Q[-1].max("source"))
    assert (len(panel.lines), len(panel.collections), len(legend(panel))) == (200, 10, 13)
    family = plot.overlaps({"a": theory, "b": runs}).axes
    assert [family[i].get_ylabel() for i in (0, -1)] == ["overlap $Q_{12}$", "overlap $Q_{10,1}$"]


def test_the_default_pairs_are_those_that_compete_most(four):
    panels = plot.joint(four.pairs, times=6).axes[:-1]
    assert labels(panels) == [
        ("$x_{2}$", "$x_{4}$"),
        ("$x_{1}$", "$x_{3}$"),
        ("$x_{3}$", "$x_{4}$"),
    ]
    assert labels(plot.joint(four.pairs.sel(pair="x1_x2"), times=6).axes[:-1]) == [
        ("$x_{1}$", "$x_{2}$")
    ]


@pytest.mark.parametrize(("name", "tolerance"), [("pairs", 1e-2), ("sgd", 1e-12)])
def test_a_pair_adds_up_to_its_marginals_in_either_order(four, name, tolerance):
    result, pairs = getattr(four, name), [(1, 3), (4, 1)]
    marginal = pooled(result, "marginal").sel(time=6)
    for panel, pair in zip(plot.joint(result, times=6, estimates=pairs).axes, pairs, strict=False):
        for axis, estimate in enumerate(pair):
            expected = marginal.sel(estimate=estimate)
            np.testing.assert_allclose(0.4 * mesh(panel).sum(axis), expected, atol=tolerance)


def test_a_pair_lies_over_the_histogram_of_the_last_time(four):
    panel, _ = plot.joint(four.pairs, four.sgd, estimates=(2, 4)).axes
    assert panel.get_title() == "$t$ = 6"
    counts = mesh(panel) * 0.4**2 * 6000
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    assert len(panel.collections) > 1


def test_a_point_of_a_sweep_is_drawn_without_what_only_others_have(four):
    grid = {"initial.overlap": [four.problem.initial.overlap[:k] for k in (2, 4)]}
    study = mf.sweep(mf.solve, four.problem, grid, times=[0], workers=1)
    two, many = (study.isel({"initial.overlap": i}) for i in (0, 1))
    assert len(plot.marginals(two).axes) == 2
    for point in two, many:
        assert 0.4**2 * mesh(plot.joint(point).axes[0]).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("names", "estimates"), [(["pairs"], (4, 2)), (["pairs", "sgd"], 3)])
def test_a_pair_or_a_marginal_is_animated(four, tmp_path, monkeypatch, names, estimates):
    seen = []
    monkeypatch.setattr(Figure, "draw_without_rendering", lambda figure: seen.append(figure))
    given = [getattr(four, name) for name in names]
    with Image.open(plot.animation(*given, path=tmp_path / "a.gif", estimates=estimates)) as gif:
        assert gif.n_frames == 2
    expected = ("$x_{3}$", "density") if estimates == 3 else ("$x_{4}$", "$x_{2}$")
    assert labels(seen[0].axes)[0] == expected


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda r: plot.joint(r.marginals), 'solve with method="pairs"'),
        (lambda r: plot.joint(r.pairs, r.sgd, times=[0, 6]), "only at its last time, t = 6"),
        (lambda r: plot.joint(r.sgd.sel(time=0)), "only at its last time"),
        (lambda r: plot.joint(r.pairs, estimates=[(1, 2), (3,)]), "two different"),
        (lambda r: plot.joint(r.pairs, estimates=[1, 2, 3]), "two different"),
        (lambda r: plot.joint(r.pairs.isel(pair=[0]), estimates=(1, 3)), "only the pairs"),
        (lambda r: plot.marginals(r.pairs, estimates=[0]), "give some of"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_remedy(four, draw, words):
    with pytest.raises(mf.InputError, match=words):
        draw(four)


def test_an_animation_with_no_joint_density_warns_and_draws_a_marginal(four, tmp_path):
    with pytest.warns(mf.InputWarning, match="a marginal is drawn"):
        assert plot.animation(sgd=four.sgd, estimates=(1, 2), path=tmp_path / "a.gif").exists()
