"""A figure shows once in a notebook.

Jupyter shows a cell's last value, and then every figure that pyplot still holds. So a figure
leaves pyplot when Jupyter asks to show it.
"""

from functools import partial
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


def show_once(figure: Figure) -> None:
    # On the instance, since the figure may be the user's own. A partial can be pickled with it.
    if plt.get_backend().endswith("inline"):
        vars(figure)["_repr_mimebundle_"] = partial(_release, figure)


def _release(figure: Figure, **_: Any) -> None:
    """Offers no picture itself, which leaves the format to the notebook's settings."""
    plt.close(figure)
