"""A call of each plot, and ways to read what a figure holds."""

from matplotlib.collections import QuadMesh
from matplotlib.text import Text

import meanfield_pde as mf

AWKWARD = r"_cost $5_a^ and $\oops"

# Each plot with its arguments, and its number of panels.
PLOTS = {
    "joint": (lambda r: (r.pde, r.sgd), 2),
    "marginals": (lambda r: (r.pde, r.sgd), 4),
    "overlaps": (lambda r: (r.ode, r.sgd), 1),
    "overlap_matrix": (lambda r: (r.ode, r.sgd), 6),
    "overlay": (lambda r: (r.along_tau,), 1),
    "history": (lambda r: (r.pde1,), 1),
    "waterfall": (lambda r: (r.pde1, r.sgd1), 1),
    "learnability": (lambda r: (r.learnability,), 2),
    "learnable_region": (lambda r: (r.learnability,), 1),
    "staircase": (lambda r: (r.staircase,), 1),
    "competition": (lambda r: (mf.competition(r.two.replace(regularizer=None)),), 1),
    "phase_portrait": (lambda r: (r.portrait,), 4),
    "phase_diagram": (lambda r: (r.steady,), 1),
    "curves": (lambda r: (r.steady,), 1),
    "bifurcation": (lambda r: (r.along_tau,), 1),
    "errors": (lambda r: (r.pde1, r.limit), 1),
    "best_score": (lambda r: (r.limit,), 1),
    "schedule": (lambda r: (r.pde,), 2),
    "probability": (lambda r: (r.sgd,), 1),
    "roc": (lambda r: (mf.recovery(r.along_tau),), 1),
}


def pooled(result, name):
    return (result[name] * result.weight).sum("atom")


def mesh(panel):
    (found,) = (c for c in panel.collections if isinstance(c, QuadMesh))
    return found.get_array().filled(0)


def texts(figure):
    """Rendering fails if AWKWARD is taken for mathematics."""
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def legend(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]
