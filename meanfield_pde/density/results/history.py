"""The coefficients at every step since t = 0, which a result keeps for the equation given any u."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients, Equation, Moments
from meanfield_pde.density.stepping.path import Cubics
from meanfield_pde.storage.coefficients import STEP_AXES, timeless
from meanfield_pde.storage.layout import Variables

NODE_MARGIN = 1.6  # a path's true error has been up to 1.3 times what its `node_error` gives


class History(NamedTuple):
    """Two tables with a row for each step: its time, and the entries of A, B, D and c.

    Between rows the coefficients are cubics. Where a time comes twice, they may jump or bend.
    """

    best: Floats
    witness: Floats  # of a coarser run
    margin: float  # the best run's error, in units of its distance from the witness
    # The error of Q from its integral over nodes in u. That falls slowly and by fits, so two runs
    # may well agree in it.
    node_error: float = 0.0

    def after(self, earlier: "History") -> "History":
        """Return the history of a stage that continues the `earlier` one, at its last time."""
        best, witness = map(np.vstack, zip(earlier[:2], self[:2], strict=True))
        margin, node_error = map(max, earlier[2:], self[2:])
        return History(best, witness, margin, node_error)

    def variables(self) -> Variables:
        runs = self.best, self.witness
        steps = np.full((2, max(map(len, runs)), self.best.shape[1]), np.nan)
        for padded, table in zip(steps, runs, strict=True):
            padded[: len(table)] = table
        return {
            "equation_steps": (STEP_AXES, steps),
            "equation_margin": self.margin,
            "equation_node_error": self.node_error,
        }


def stored_history(result: xr.Dataset) -> History | None:
    """Return the history of one problem's result, without the padding, or None if it has none."""
    if "equation_steps" not in result or "equation_margin" not in result:
        return None
    steps = timeless(result["equation_steps"]).transpose(*STEP_AXES).to_numpy()
    if len(steps) != 2 or np.isnan(steps[:, 0, 0]).any():
        return None
    best, witness = (table[~np.isnan(table[:, 0])][:, ~np.isnan(table[0])] for table in steps)
    return History(best, witness, float(result["equation_margin"].max()), stored_node_error(result))


def stored_node_error(result: xr.Dataset) -> float:
    return float(np.nan_to_num(result.get("equation_node_error", 0.0)).max())


def coefficient_table(equation: Equation, steps: Iterable[tuple[float, Moments]]) -> Floats:
    """Return a table of `History`, from the moments at each step."""
    breakpoints, rows = frozenset(equation.breakpoints), list[Floats]()
    for time, moments in steps:
        sides = [float(np.nextafter(time, -np.inf))] if rows and time in breakpoints else []
        for side in *sides, time:
            rows.append(np.concatenate([time, *equation.coefficients(side, moments)], axis=None))
    return np.array(rows)


def unpacked(entries: Floats, k: int, p: int) -> Coefficients:
    """Return the coefficients (…, k, ·) in rows (…, entry) of a table, less their times."""
    rows, B, D, c = entries.shape[:-1], k * k, k * (k + p), k * (2 * k + p)
    return Coefficients(
        entries[..., :B].reshape(*rows, k, k),
        entries[..., B:D].reshape(*rows, k, p),
        entries[..., D:c].reshape(*rows, k, k),
        entries[..., c:],
    )


def entries_at(table: Floats, times: Floats) -> Floats:
    """Return the entries (time, entry) between the rows. At a jump they are those after it."""
    return Cubics(table[:, 0], table[:, None, 1:], piece_starts(table))(times)[:, 0]


def until(table: Floats, end: float) -> Floats:
    """Return the table up to `end`, which a run that was stopped has stepped over."""
    if table[-1, 0] <= end:
        return table
    return np.vstack([table[table[:, 0] < end], np.append(end, entries_at(table, np.array([end])))])


def piece_starts(table: Floats) -> list[int]:
    """Return the rows from which the coefficients are smooth, until the next of them."""
    return [0, *(np.flatnonzero(np.diff(table[:, 0]) == 0) + 1).tolist()]
