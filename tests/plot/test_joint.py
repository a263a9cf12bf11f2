"""The contours, limits and colours of the joint density."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.contour import ContourSet
from matplotlib.path import Path
from scipy import stats

from meanfield_pde import plot


def mixture(*modes):
    """Round Gaussians, each given by its weight, its centre and its standard deviation."""
    edges = np.linspace(-8, 8, 161)
    x = (edges[1:] + edges[:-1]) / 2
    marginal = np.array([[stats.norm(m[1][i], m[2]).pdf(x) for m in modes] for i in (0, 1)])
    variables = {
        "weight": ("atom", [mode[0] for mode in modes]),
        "marginal": (("estimate", "atom", "x"), marginal),
        "density": (("atom", "x1", "x2"), marginal[0, :, :, None] * marginal[1, :, None]),
    }
    axes = {"edge": edges, "x": x, "x1": x, "x2": x}
    return xr.Dataset(variables, {"time": 0.0, "estimate": [1, 2], **axes})


def loops(panel):
    sets = [each for each in panel.collections if isinstance(each, ContourSet)]
    return [Path(line) for each in sets for level in each.allsegs for line in level if len(line)]


@pytest.mark.parametrize(
    "modes",
    [
        [(0.98, (0, 0), 0.1), (0.02, (4, 3), 1.0)],  # 5,000 times lower than the other
        [(0.55, (-1.5, 0), 1.0), (0.45, (1.5, 0), 1.0)],  # with a saddle just below both
    ],
    ids=["low", "shallow"],
)
def test_every_mode_has_a_contour_of_its_own(modes):
    drawn = loops(plot.joint(mixture(*modes)).axes[0])
    enclosed = {tuple(loop.contains_points([mode[1] for mode in modes])) for loop in drawn}
    assert {(True, False), (False, True)} <= enclosed


def test_contours_lie_at_the_given_levels():
    result, levels = mixture((1, (0, 0), 1.0)), np.array([0.01, 0.1])
    radii = [
        np.hypot(*c.vertices.T).mean() for c in loops(plot.joint(result, levels=levels).axes[0])
    ]
    np.testing.assert_allclose(radii, np.sqrt(-2 * np.log(2 * np.pi * levels)), rtol=1e-2)
    assert len(loops(plot.joint(result, levels=7).axes[0])) == 7


def test_limits_are_given_or_shared(results):
    def views(result, count, **keywords):
        panels = plot.joint(result, **keywords).axes[:count]
        return [view for panel in panels for view in (panel.get_xlim(), panel.get_ylim())]

    own = views(results.pde, 2)
    assert len(set(own)) > 1
    assert set(views(results.pde, 2, limits="shared")) == {(np.min(own), np.max(own))}
    assert set(views(results.pde, 2, limits=(-1, 2))) == {(-1, 2)}
    across, up = views(results.pde1, 1, limits=(-1, 2))
    assert (across, up[0]) == ((-1, 2), 0)


def test_the_colour_map_is_the_users_and_the_contours_stand_out_from_it(results):
    image, contours = plot.joint(results.pde, times=0, cmap="Oranges").axes[0].collections[:2]
    red, _, blue, _ = contours.get_edgecolor()[0]
    assert image.get_cmap().name == "Oranges"
    assert red < blue
