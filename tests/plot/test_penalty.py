"""The lines of `plot.penalty` are Φ and φ."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde import plot

MCP = {"kind": "mcp", "strength": 2.0, "scale": 0.5}


def lines(figure, panel):
    return [line.get_data() for line in figure.axes[panel].lines]


def test_the_panels_show_the_penalty_and_its_gradient(results):
    figure = plot.penalty(results.one.replace(regularizer=MCP))
    ((x, Phi),), ((_, phi),) = lines(figure, 0), lines(figure, 1)
    size = np.minimum(abs(x), 0.5)
    np.testing.assert_allclose(Phi, 2 * (size - size**2), atol=1e-12)
    is_drawn = ~np.isnan(phi)
    np.testing.assert_allclose(phi[is_drawn], (2 * np.sign(x) * (1 - 2 * size))[is_drawn])
    assert x[~is_drawn].tolist() == [-0.5, 0, 0.5]  # so no line crosses the jump
    assert np.nanmax(phi) == pytest.approx(2)


def test_the_nearest_built_in_of_a_table_that_spells_one_is_that_one(results):
    table = results.one.replace(regularizer={"points": [0, 0.5], "values": [2, 0]})
    figure = plot.penalty(table, beside=["mcp", "L1"], limits=(-1, 1))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        "this penalty",
        r"nearest mcp, $\lambda = 2$, $\delta = 0.5$",
        r"nearest l1, $\lambda = 0.5$",
    ]


def test_a_sweep_has_a_line_for_each_strength(results):
    figure = plot.penalty(results.steady.isel(tau=0))
    assert [np.nanmax(phi) for _, phi in lines(figure, 1)] == [0, 0.6]


def test_a_result_shows_each_estimate_s_last_strength_and_its_python_function(results):
    penalty = {"function": np.tanh, "strength": ["t", 3]}
    result = mf.solve(results.two.replace(regularizer=penalty), [0.5], tol=0.03)
    for time, first in (None, 0.5), (0.25, 0.25):
        for (x, phi), strength in zip(
            lines(plot.penalty(result, time=time), 1), (first, 3), strict=True
        ):
            np.testing.assert_allclose(phi, strength * np.tanh(x), atol=1e-9)


def test_the_time_chooses_the_stage_and_by_default_avoids_a_strength_of_0(results):
    first = mf.solve(results.one.replace(regularizer=MCP), [1], tol=0.03)
    fading = results.one.replace(regularizer={"kind": "l1", "strength": "max(0, 1.5 - t)"})
    second = mf.solve(fading, [2], tol=0.03, start=first)
    for result, time, peak in (mf.join([first, second]), 0.5, 2), (second, 1.25, 0.25):
        assert np.nanmax(lines(plot.penalty(result, time=time), 1)[0][1]) == pytest.approx(peak)
    assert np.nanmax(lines(plot.penalty(second), 1)[0][1]) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(mf.InputError, match="give the time"):
        plot.penalty(fading)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"beside": "lasso"}, "beside = 'lasso'"),
        ({"beside": 3}, "give built-in kinds"),
        ({"limits": (1, 0)}, "limits"),
        ({"time": -1}, "at least 0"),
    ],
)
def test_bad_keywords_are_refused(results, keywords, message):
    with pytest.raises(mf.InputError, match=message):
        plot.penalty(results.one, **keywords)


def test_a_problem_without_a_penalty_is_refused(results):
    with pytest.raises(mf.InputError, match="no penalty to draw"):
        plot.penalty(results.ode)
