"""The axes of `pair_density`: the pairs' names, and bins of which coarser ones nest in finer."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats

PAIR_AXES = ("pair_x1", "pair_x2")


def pair_of(name: str) -> tuple[int, int]:
    """Return the estimates that a pair's name holds: (1, 3) for "x1_x3"."""
    first, second = name.split("_")
    return int(first[1:]), int(second[1:])


def pair_coordinates(edges: Floats) -> dict[str, Floats]:
    return dict.fromkeys(PAIR_AXES, (edges[1:] + edges[:-1]) / 2) | {"pair_edge": edges}


def coarsest_edges(axes: Sequence[Floats]) -> Floats | None:
    """Return the edges among `axes` that all the others subdivide, or None."""
    coarsest = min(axes, key=len)
    ends = coarsest[[0, -1]]
    nested = all(np.isin(coarsest, axis).all() and (axis[[0, -1]] == ends).all() for axis in axes)
    return coarsest if nested else None


def on_coarser_bins(density: Floats, edges: Floats, coarser: Floats) -> Floats:
    """Return `density` (…, bin, bin) on bins that `edges` subdivide, with each mass kept."""
    if len(coarser) == len(edges):
        return density
    # (bin, coarser bin): the share of the coarser one that each bin takes up.
    shares = np.diff(edges[:, None].clip(coarser[:-1], coarser[1:]), axis=0) / np.diff(coarser)
    return np.asarray(shares.T @ density @ shares)
