"""A result of `conditional` is drawn as a law for each u, and never pooled over them."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf
from meanfield_pde import plot
from meanfield_pde.plot import _animation
from tests.plot.figures import legend, mesh

U = [0.0, -1.5, 3.0]
NAMES = ["$u = 0$", "$u = -1.5$", "$u = 3$"]


@pytest.fixture(scope="module")
def plain(results):
    return mf.solve(results.one.replace(regularizer=None), [0, 2], tol=1e-2)


@pytest.fixture(scope="module")
def given(plain):
    return mf.conditional(plain, U)


@pytest.fixture(scope="module")
def of_two(results):
    return mf.conditional(results.pde, [[1, 0], [0, 2]])


def exact(plain, u, x):
    Q = plain.Q[-1].item()
    return stats.norm(Q * u, np.sqrt(1 - Q**2)).pdf(x)


def test_each_curve_is_the_gaussian_given_its_u(plain, given):
    (panel,) = plot.marginals(given, times=2).axes
    assert legend(panel) == NAMES
    (alone,) = plot.overlay(given.isel(atom=2)).axes[0].lines
    assert alone.axes.get_ylabel() == "density given $u = 3$"
    for u, line in zip([*U, U[2]], [*panel.lines, alone], strict=True):
        np.testing.assert_allclose(line.get_ydata(), exact(plain, u, line.get_xdata()), atol=0.01)


def test_the_pictures_over_time_show_every_u(plain, given, tmp_path, monkeypatch):
    panels = plot.history(given).axes[:3]
    assert [panel.get_title() for panel in panels] == NAMES
    for u, panel in zip(U, panels, strict=True):
        np.testing.assert_allclose(mesh(panel)[:, -1], exact(plain, u, given.fine_x), atol=0.01)
    figure = plot.waterfall(given)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == NAMES
    assert len(figure.axes[0].lines) == 6

    frames = []
    monkeypatch.setattr(
        _animation,
        "_write_gif",
        lambda figure, each, *_: frames.extend(
            (legend(figure.axes[0]), len(figure.axes[0].lines)) for _ in each
        ),
    )
    plot.animation(given, path=tmp_path / "a.gif")
    assert frames == [(NAMES, 3)] * 2


def test_many_values_are_drawn_in_order_and_close_ones_told_apart(given):
    many = given.isel(atom=[0] * 13).assign_coords(atom=range(13))
    many["u"] = many.u.copy(data=1 - 1e-4 * np.arange(13)[:, None])
    (panel,) = plot.marginals(many, times=2).axes
    assert (len(panel.lines), legend(panel)[:2]) == (13, ["$u = 0.9988$", "$u = 0.999$"])
    with pytest.raises(mf.InputError, match="choose up to 12"):
        plot.history(many)


def test_runs_given_the_same_u_lie_under_the_curves(results, plain):
    atoms = results.one.prior.atoms[:, 0]
    theory, runs = mf.conditional(plain, atoms), mf.conditional(results.sgd1, atoms)
    (panel,) = plot.marginals(theory, runs).axes
    masses = [patch.get_data().values @ np.diff(runs.edge) for patch in panel.patches]
    assert masses == pytest.approx([1] * len(panel.lines))
    assert legend(panel)[-2:] == ["PDE", "SGD"]
    with pytest.raises(mf.InputError, match="given the same u"):
        plot.marginals(theory, runs.isel(atom=[1, 0]))


def test_the_joint_law_given_one_u_has_mass_1(of_two):
    panel = plot.joint(of_two.isel(atom=1), times=2).axes[0]
    widths = np.diff(of_two.edge)
    assert widths @ mesh(panel) @ widths == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda given, _: plot.joint(given), "choose one"),
        (lambda given, _: plot.overlay(given), "choose one"),
        (lambda given, _: plot.animation(given, path="a.gif", estimates=(1, 2)), "choose one"),
        (lambda given, _: plot.marginals(given, by_support=True), "leave out by_support"),
        (plot.marginals, "given the same u"),
    ],
)
def test_what_would_pool_the_values_of_u_is_refused(of_two, results, draw, words):
    with pytest.raises(mf.InputError, match=words):
        draw(of_two, results.sgd)
