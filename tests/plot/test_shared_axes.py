"""Calls that draw on the same axes."""

import matplotlib.pyplot as plt
import pytest
from matplotlib.colors import to_hex

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import AWKWARD, legend

CALLS = {
    "marginals": lambda r: r.pde1.sel(time=20),
    "overlaps": lambda r: r.ode,
    "overlay": lambda r: r.along_tau,
    "roc": lambda r: mf.recovery(r.pde1),
    "curves": lambda r: r.steady,
    "bifurcation": lambda r: r.along_tau,
    "staircase": lambda r: r.staircase,
}


def colours(lines):
    return {to_hex(line.get_color()) for line in lines if line.get_linestyle() != ":"}


@pytest.mark.parametrize("name", CALLS)
def test_a_second_call_takes_new_colours_and_adds_to_the_legend(results, name):
    draw, result = getattr(plot, name), CALLS[name](results)
    (panel,) = draw(result, label="first").axes
    lines, entries = list(panel.lines), legend(panel)
    draw(result, label="second", ax=panel)
    assert not colours(lines) & colours(panel.lines[len(lines) :])
    first = [entry for entry in entries if entry.startswith("first")]
    second, styles = [entry.replace("first", "second") for entry in first], entries[len(first) :]
    assert legend(panel) == first + second + styles
    assert colours(panel.get_legend().legend_handles[: 2 * len(first)]) == colours(panel.lines)


def test_a_legend_keeps_the_users_entries_and_lists_a_style_once(results):
    figure, panel = plt.subplots()
    panel.axhline(1, label="mine")
    panel.legend()
    for _ in range(2):
        plot.overlaps(results.pde1, results.sgd1, ax=panel)
    plot.overlay({AWKWARD: results.pde1}, ax=panel)
    plot.overlay({"last": results.pde1}, ax=panel)
    figure.draw_without_rendering()
    expected = ["mine", "$Q_{11}$", "$Q_{11}$ (2)", AWKWARD, "last", "theory", "SGD"]
    assert legend(panel) == expected


def test_a_legend_below_several_panels_grows_too(results):
    figure = plot.marginals(results.pde1, label="first")
    plot.marginals(results.sgd1, label="second", ax=figure.axes)
    (below,) = figure.legends
    assert [text.get_text() for text in below.get_texts()] == ["first", "second"]


def test_text_values_of_a_second_sweep_get_ticks_of_their_own(results):
    panel = plt.gca()
    for kinds in ["l1", "log"], ["mcp", "l1"]:
        plot.curves(
            results.steady.isel(tau=1).assign_coords({"regularizer.strength": kinds}), ax=panel
        )
    assert [label.get_text() for label in panel.get_xticklabels()] == ["l1", "log", "mcp"]
    assert panel.lines[1].get_xdata().tolist() == [2, 0]
