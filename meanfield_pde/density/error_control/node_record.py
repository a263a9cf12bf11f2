"""A run's marginals at its nodes, in the form in which a result keeps them."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import Coefficients, Equation
from meanfield_pde.density.grid.marginals import kinks_and_steepness, node_marginals
from meanfield_pde.density.method import Binned, Marginal
from meanfield_pde.storage.node_laws import NodeMarginals

# A start that is not normal comes on thousands of flat cells. So many of them are kept, at even
# normal scores: fewer for a coarse run, so that the two differ by what is lost.
_START_CELLS, _REACH = 32, 6.0  # at resolution 1


def recorded_marginals(
    binned: Binned,
    equation: Equation,
    coefficients: Coefficients | None,
    resolution: float,
    threshold: float,
) -> list[NodeMarginals]:
    """Return each estimate's marginals. The start, which φ has not shaped, has no coefficients."""
    u, marginals = binned.at_nodes or (equation.atoms, binned.marginals)
    kinks, steepness = np.zeros(0), np.zeros((len(marginals), 0))
    if coefficients is not None:
        kinks, steepness = kinks_and_steepness(equation.phi, coefficients, threshold)
    return [
        node_marginals(u, [_on_few_cells(law, resolution) for law in axis], kinks, along_axis)
        for axis, along_axis in zip(marginals, steepness, strict=True)
    ]


def _on_few_cells(law: Marginal, resolution: float) -> Marginal:
    if law.breaks is not None or len(law.faces) == 2:
        return law
    scores = np.linspace(-_REACH, _REACH, 2 * int(_START_CELLS * min(resolution, 5) / 2) + 1)
    levels: Floats = SHAPES["gaussian"].distribution(scores)
    levels[[0, -1]] = 1e-12, 1 - 1e-12
    faces = np.interp(levels, np.append(0, np.cumsum(law.masses)), law.faces)
    return Marginal(law.atoms, faces, np.array([0, len(faces) - 1]), np.diff(levels)[None])
