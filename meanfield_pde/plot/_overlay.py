"""The marginals of several problems on the same axes."""

from matplotlib.figure import Figure

from meanfield_pde.errors import InputError
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._bins import bin_edges, pooled
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._marginals import frame_marginals
from meanfield_pde.plot._names import are_numbers, label_markup, listed
from meanfield_pde.plot._results import Family, named_results
from meanfield_pde.plot._selection import at_time, best_branch, chosen_estimate

_CALLS = "solve, simulate or steady_states"


@public_plot
def overlay(
    results: Family,
    *,
    estimate: int = 1,
    time: float | None = None,
    log: bool = False,
    label: str | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """One estimate's pooled density for several problems, such as several λ, on the same axes.

    Parameters
    ----------
    results
        A sweep over one key, or a mapping from labels to results, of `solve`, `simulate` or
        `steady_states`. Of steady states, the stable one with the largest overlap is drawn.
    time
        The last by default.
    log
        Use a logarithmic density, which shows the tails.
    """
    members, key = named_results(results, "marginal", _CALLS)
    own, (names, key), states = label_markup(label), origin.legend_names(members, key), {}
    for name, result in members.items():
        result = result.sel(estimate=chosen_estimate(result, estimate))
        if "branch" not in result.dims:
            states[name] = at_time(result, time)
        elif (branch := best_branch(result)) is not None:
            states[name] = branch
    if not states:
        raise InputError("None of these results has a stable steady state to draw.")
    drawn = [(bin_edges(s), pooled(s, "marginal").values) for s in states.values()]
    canvas, lines, ordered = Canvas(ax, title), {}, are_numbers(states)
    palette = canvas.colours(len(states), ordered=ordered)
    for (name, state), (_, density), colour in zip(states.items(), drawn, palette, strict=True):
        (line,) = canvas.ax.plot(state.x.values, density, color=colour, linewidth=1.3)
        lines[listed(own, names[name])] = line
    canvas.ax.set(xlabel=f"$x_{{{estimate}}}$", ylabel="density")
    frame_marginals(canvas.ax, drawn, log)
    canvas.legend(thinned(lines) if ordered else lines, title=key)
    return canvas.finished()
