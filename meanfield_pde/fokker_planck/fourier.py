"""The law of the start's noise S z on cells or bins, from its characteristic function."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.model.shapes import SHAPES
from meanfield_pde.model.start import Start

_CUTOFF = 8.5  # a Gaussian of width s, and the blur, are below 1e-11 beyond _CUTOFF / s


class BlurredStart:
    """S z blurred over the length `blur[i]` along axis i, keeping moments below the eighth."""

    def __init__(self, start: Start, blur: Floats) -> None:
        self._S, self._shape, self._blur = start.spread, SHAPES[start.shape], blur
        cutoff = _CUTOFF / blur
        # A sum of uniform terms reaches as far as all together; other tails fall at least as fast
        # as those of one term with the whole variance.
        size = np.linalg.norm(self._S, 1 if start.shape == "uniform" else 2, axis=1)
        if start.shape == "gaussian":
            cutoff = np.minimum(cutoff, _CUTOFF * np.linalg.norm(np.linalg.inv(self._S), axis=1))
        self.reach = self._shape.reach * size + _CUTOFF * blur
        self._counts = np.ceil(cutoff * self.reach / np.pi)
        self.modes = int(np.prod(self._counts + 1)) * 2 ** (len(blur) - 1)

    @cached_property
    def _series(self) -> tuple[list[Floats], Floats]:
        omegas = [
            np.arange(-count, count + 1) * np.pi / reach
            for count, reach in zip(self._counts, self.reach, strict=True)
        ]
        omegas[-1] = omegas[-1][omegas[-1] >= 0]  # the law is even, so the other half is the same
        mesh = np.meshgrid(*omegas, indexing="ij", sparse=True)
        spectrum = np.where(mesh[-1] > 0, 2.0, 1.0)
        for omega, length in zip(mesh, self._blur, strict=True):
            s = (omega * length) ** 2 / 2
            spectrum = spectrum * np.exp(-s) * (1 + s + s**2 / 2 + s**3 / 6)
        for column in self._S.T:
            spectrum *= self._shape.characteristic(sum(map(np.multiply, column, mesh)))
        return omegas, spectrum

    def masses(self, edges: Sequence[Floats], mean: Floats) -> Floats:
        """The mass between the edges on each axis; the end bins take all that lies beyond."""
        omegas, table = self._series
        for faces, omega, reach, centre in zip(edges, omegas, self.reach, mean, strict=True):
            x = np.concatenate([[-reach], np.clip(faces[1:-1] - centre, -reach, reach), [reach]])
            widths, middles = x[1:] - x[:-1], (x[1:] + x[:-1]) / 2
            waves = np.exp(-1j * np.outer(omega, middles))
            waves *= np.sinc(np.outer(omega, widths / (2 * np.pi))) * widths / (2 * reach)
            table = np.tensordot(table, waves, (0, 0))
        return np.ascontiguousarray(table.real)
