"""The work and the memory that a solve may use."""

from meanfield_pde.fokker_planck.rosenbrock import STAGES, numbers_per_cell
from meanfield_pde.fokker_planck.stops import OverBudget
from meanfield_pde.model.limits import free_memory

_OVERHEAD = 1500  # the fixed cost of one atom's stage, in cell updates
_STATES = 6  # copies of the masses that are alive at once, outside a step
_MEMORY_CAP = 4e9


class Budget:
    """Work is counted in cell updates, so the limit falls at the same place on every machine."""

    def __init__(self, max_work: float, estimates: int) -> None:
        self.max_work, self.work = max_work, 0.0
        self._memory = min(free_memory() / 2, _MEMORY_CAP)
        self.most_cells = int(self._memory / (8 * (numbers_per_cell(estimates) + _STATES)))

    def admit(self, cells: int) -> None:
        if cells >= self.most_cells:
            raise OverBudget(
                f"the grids would pass the memory limit of {self._memory / 1e9:.2g} GB"
            )

    def charge_step(self, cells: int, atoms: int) -> None:
        self.admit(cells)
        self.expect(cost := STAGES * (cells + _OVERHEAD * atoms))
        self.work += cost

    def expect(self, work: float) -> None:
        if self.work + work > self.max_work:
            raise OverBudget(f"the work would pass max_work = {self.max_work:g} cell updates")
