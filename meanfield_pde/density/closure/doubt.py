from typing import NamedTuple

import numpy as np


class Doubt(NamedTuple):
    flux: float = 0.0
    R: float = 0.0
    gridless: float = 1.0
    slope: float = 0.0
    drops_additive_term: bool = False

    def shares(self, S, no_grid):
        sq = S**2 / np.outer(S.diagonal(), S.diagonal())
        np.fill_diagonal(sq, 0)
        tot = sq.sum(1)
        third = np.sqrt(abs(tot[:, None] + tot - 2 * sq)).clip(max=1)
        return np.where(
            no_grid,
            np.minimum(self.gridless + self.slope * sq, 1),
            np.multiply.outer([self.flux, self.R], third),
        )


OF_PAIRS = Doubt(0.1, 0.5, 1, 0, True)
OF_MARGINALS = Doubt(0, 0, 0.3, 2)
