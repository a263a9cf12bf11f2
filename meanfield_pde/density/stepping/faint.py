"""Overlaps that fade below the error of the grids, and then grow again.

On the grids such an overlap would stop at that error, and return too early. So its true size is
kept apart, as a logarithm. A twin of the state, perturbed along that overlap and stepped on the
same cells, gives the factor by which it grows in each step, and the state is then shifted to have
that size. Twins cost steps of their own, and most overlaps that fade never return. So a run has
none until one does return, and then begins again.
"""

from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients
from meanfield_pde.algorithms.steady_state import linear_pull, relaxation_rates
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.stepping.perturbation import PERTURBATION, least_rate, shifted
from meanfield_pde.density.stepping.symmetries import Entries, drivers, stay_zero
from meanfield_pde.density.stops import Returned, Unresolved

_NOISE = 1e-2  # the error of an overlap at resolution 1; it falls like resolution⁻⁶
_FAINT = 3e-2  # at resolution 1; it falls like the root of the noise
_DIP = 3  # how far below that an overlap must have been, for a return above it to count
# A twin takes over where the nonlinear terms that it gets wrong are as small as the noise is beside
# the overlap. That level falls like resolution⁻².
_LINEAR = 0.1
_WEAK = 0.3  # a twin starts here, to have the shape of the slowest mode by then
_LOST_E_FOLDS = 3  # spent below the noise; an overlap that changes its sign passes in fewer
# A twin also picks up modes that decay more slowly than its own, and the grids' error couples them
# back. At the first size of those, beside its own, a successor starts. It takes over at the second,
# once they have grown by the third, so that it has had the time to take on the twin's shape.
_TAINTED, _SPOILED, _MATURED = 1e-2, 10, 30
_E_FOLDS_A_STEP = 1.5  # at resolution 1
_NO_LOG = -1e300  # of a term that is absent; unlike −∞ it can be subtracted from itself


@dataclass
class Fading:
    """What the runs of one solve know of the overlaps that fade."""

    returning: set[int] = field(default_factory=set)  # the flat entries of Q that grow again
    start_resolution: float = np.inf  # of the result that they continue


@dataclass(eq=False)
class _Twin(Generic[S]):
    entry: int  # of Q, flat
    state: S
    rate: float = 0.0  # of its growth in the last step
    taint_at_birth: float = 0.0  # of the twin that it is to succeed


class FaintOverlaps(Generic[S]):
    """The faint overlaps of one run."""

    def __init__(self, method: DensityMethod[S], state: S, fading: Fading) -> None:
        self._method, self._equation, self._returning = method, method.equation, fading.returning
        self._noise = _NOISE * method.resolution**-ORDER
        self._faint = _FAINT * method.resolution**-3
        self._linear = _LINEAR * method.resolution**-2
        self._twins: list[_Twin[S]] = []  # an entry's first is in charge
        self._logs: dict[int, tuple[float, float]] = {}  # the log and sign of each true size
        self._drivers: dict[bytes, tuple[Entries, Entries]] = {}
        self._drives = np.zeros((0, 0), bool)  # as `drivers` gives it, for the present step
        self._dips: dict[bytes, tuple[float, Entries, Entries]] = {}
        size = abs(state.moments.Q)
        self._has_dipped, self._lost_for = np.zeros(size.shape, bool), np.zeros(size.shape)
        # A continued run knows neither the true size nor the shape of what is faint already.
        self._is_unknown = (size < self._linear) & (state.time > 0)
        noise_of_start = max(self._noise, _NOISE * fading.start_resolution**-ORDER)
        self._lost_for[(size < noise_of_start) & (state.time > 0)] = np.inf
        self._has_pull = True  # until it is known to have none
        self.error = 0.0  # the size of an overlap that has grown from the grids' error

    def is_growing(self, state: S, coefficients: Coefficients) -> bool:
        """Return whether a faint overlap that is not 0 grows faster than the grids' error could."""
        present = {entry for entry, (_, sign) in self._logs.items() if sign}
        rates = [twin.rate for twin in self._twins if twin.entry in present]
        return bool(rates) and max(rates) > least_rate(self._method, state, coefficients)

    @property
    def longest_step(self) -> float:
        fastest = max((abs(twin.rate) for twin in self._twins), default=0.0)
        return _E_FOLDS_A_STEP / (fastest * self._method.resolution**2 + 1e-300)

    def regrid(self, adapted: S) -> None:
        for twin in self._twins:
            twin.state = twin.state.like(adapted, self._equation)

    def follow(
        self, before: S, coefficients: Coefficients, trend: Coefficients | None, after: S
    ) -> S:
        """Return the state `after` an accepted step, with the true sizes of its faint overlaps."""
        Q = before.moments.Q
        if before.time == 0 and abs(Q).min() < self._faint:
            Q = self._equation.initial_overlap
            # So small an overlap may be lost in the rounding, and never be seen to grow.
            tiny = self._pulled((abs(Q) < self._noise) & (Q != 0), after)
            self._watch(after.time, abs(Q) < self._faint, tiny)
        if self._returning:
            self._choose(before, coefficients, Q)
        if self._twins:
            after = self._step(before, coefficients, trend, after)
        if self._has_pull and (self._has_dipped.any() or abs(Q).min() < self._faint):
            self._look_for_returns(before, coefficients, after)
        if self._has_pull and self._lost_for.any():
            self.error = max(self.error, self._error_from_noise(abs(after.moments.Q)))
        return after

    def _choose(self, state: S, coefficients: Coefficients, Q: Floats) -> None:
        """Give twins to the overlaps that are weak, and true sizes to those that are faint."""
        size = abs(Q).ravel()
        self._is_unknown &= (small := abs(Q) < self._linear)
        wanted = {e for e in self._returning if size[e] < _WEAK and not self._is_unknown.flat[e]}
        self._twins = [twin for twin in self._twins if twin.entry in wanted]
        for entry in sorted(wanted - {twin.entry for twin in self._twins}):
            self._twins.append(self._new_twin(state, entry))
        if (key := _key(small, coefficients)) not in self._drivers:
            zero = stay_zero(self._equation, state.time, small)
            self._drivers[key] = zero, drivers(self._equation, state.time, zero)
        zero, self._drives = self._drivers[key]
        faint = [entry for entry in sorted(wanted) if zero.flat[entry]]
        self._require(np.asarray(self._drives[faint].any(axis=0)))
        self._logs = {
            entry: self._logs.get(entry, (float(_log(size)[entry]), np.sign(Q.flat[entry])))
            for entry in faint
            if wanted.issuperset(np.flatnonzero(self._drives[entry]))
        }

    def _new_twin(self, state: S, entry: int) -> _Twin[S]:
        shift = np.zeros_like(state.moments.Q)
        shift.flat[entry] = PERTURBATION
        return _Twin(entry, shifted(self._method, state, shift))

    def _step(
        self, before: S, coefficients: Coefficients, trend: Coefficients | None, after: S
    ) -> S:
        twins, time = self._twins, after.time
        old = np.array([(twin.state.moments.Q - before.moments.Q).ravel() for twin in twins])
        stepped = [self._stepped(twin, coefficients, trend, time) for twin in twins]
        new = np.array([(state.moments.Q - after.moments.Q).ravel() for state in stepped])
        diagonal = np.arange(len(twins)), [twin.entry for twin in twins]
        factors = new[diagonal] / old[diagonal]
        # Each twin goes back to its first size, and one in charge to none of the other entries.
        weights, true = np.diag(PERTURBATION / new[diagonal]), after
        if entries := list(self._logs):
            leaders = [diagonal[1].index(entry) for entry in entries]
            block = np.ix_(leaders, entries)
            weights[np.ix_(leaders, leaders)] = PERTURBATION * np.linalg.inv(new[block])
            true = self._grown(after, np.linalg.solve(old[block], new[block]).T)
        for twin, row, factor in zip(twins, weights, factors, strict=True):
            twin.state = true.blend(time, [*stepped, after], np.append(row, -row.sum()))
            twin.rate = np.log(factor) / (time - before.time) if factor > 0 else np.nan
        self._twins = [twin for twin in twins if np.isfinite(twin.rate)]
        self._renew(true)
        return true

    def _stepped(
        self, twin: _Twin[S], plain: Coefficients, trend: Coefficients | None, time: float
    ) -> S:
        perturbed = self._equation.coefficients(twin.state.time, twin.state.moments)
        terms = zip(perturbed, plain, trend or map(np.zeros_like, perturbed), strict=True)
        slope = Coefficients(*(drift + twin.rate * (a - b) for a, b, drift in terms))
        after, error = self._method.step(twin.state, perturbed, time, slope)
        if not np.isfinite(error):
            raise Unresolved(f"a small perturbation overflowed at t = {time:g}")
        return after

    def _grown(self, state: S, propagator: Floats) -> S:
        """Multiply the true sizes by the `propagator` of a step, and give them to the state."""
        entries, (logs, signs) = list(self._logs), np.transpose(list(self._logs.values()))
        factors = propagator * self._drives[np.ix_(entries, entries)] * signs
        exponents = np.where(factors != 0, logs, _NO_LOG)
        largest = exponents.max(axis=1)
        sums = (factors * np.exp(exponents - largest[:, None])).sum(axis=1)
        logs, signs = largest + _log(sums), np.sign(sums)
        self._logs = dict(zip(entries, zip(logs, signs, strict=True), strict=True))
        shift = np.zeros_like(state.moments.Q)
        shift.flat[entries] = signs * np.exp(logs) - state.moments.Q.flat[entries]
        return shifted(self._method, state, shift)

    def _renew(self, state: S) -> None:
        for entry in {twin.entry for twin in self._twins}:
            first, *successor = (twin for twin in self._twins if twin.entry == entry)
            pairs = zip(first.state.moments, state.moments, strict=True)
            gaps = np.concatenate([perturbed - plain for perturbed, plain in pairs], axis=None)
            taint = abs(np.delete(gaps, entry)).max() / PERTURBATION
            if not successor and taint > _TAINTED:
                self._twins.append(replace(self._new_twin(state, entry), taint_at_birth=taint))
            elif successor and taint > max(_SPOILED, _MATURED * successor[0].taint_at_birth):
                self._twins.remove(first)
            elif successor and taint < successor[0].taint_at_birth / _MATURED:
                self._twins.remove(successor[0])  # it was a transient

    def _look_for_returns(self, before: S, coefficients: Coefficients, after: S) -> None:
        size, earlier = abs(after.moments.Q), abs(before.moments.Q)
        small, dips = earlier < self._faint, earlier < self._faint / _DIP
        dips.flat[list(self._logs)] = False
        time, _, so_far = self._dips.get(
            key := _key(small, coefficients), (before.time, small, dips)
        )
        self._dips[key] = time, small, so_far | dips
        self._pulled(dips & ~self._has_dipped, after)  # which may show that none need be watched
        self._has_dipped |= dips
        rate = relaxation_rates(coefficients)[:, None]
        self._lost_for += (dips & (size < self._noise)) * rate * (after.time - before.time)
        if (is_back := self._has_dipped & (size > self._faint)).any():
            self._has_dipped &= ~is_back
            pulled = self._pulled(is_back, after)
            self._lost_for[is_back & ~pulled] = 0
            for time, small, dips in self._dips.values():
                self._watch(time, small, pulled & dips)

    def _error_from_noise(self, size: Floats) -> float:
        """Return the size of the largest overlap that leads its estimate, and grew from noise."""
        leads = (size > _LINEAR) & (size == size.max(axis=1, keepdims=True))
        errors = np.where(np.isinf(self._lost_for), np.inf, size)  # no finer run brings those back
        return float(errors[leads & (self._lost_for > _LOST_E_FOLDS)].max(initial=0))

    def _pulled(self, entries: Entries, state: S) -> Entries:
        """Return those of the `entries` that can grow from nothing. In most problems none can."""
        if self._has_pull and entries.any():
            pull = linear_pull(self._equation, state.time, state.moments)
            self._has_pull = bool(pull.any()) or not self._is_moving(state)
            return entries & pull
        return np.zeros_like(entries)

    def _is_moving(self, state: S) -> bool:
        return bool(self._equation.coefficients(state.time, state.moments).D.any())

    def _watch(self, time: float, small: Entries, entries: Entries) -> None:
        """Ask for twins of the `entries` that stay 0 together with the `small` ones."""
        if entries.any():
            self._require(entries & stay_zero(self._equation, time, small))

    def _require(self, entries: Entries) -> None:
        if new := set(np.flatnonzero(entries).tolist()) - self._returning:
            self._returning |= new
            raise Returned


def _log(values: Floats) -> Floats:
    """Return log |values|. That of 0 may be anything, since its sign is 0."""
    return np.asarray(np.log(abs(values), out=np.zeros(len(values)), where=values != 0))


def _key(small: Entries, coefficients: Coefficients) -> bytes:
    """Return all that decides which overlaps stay 0."""
    _, _, D, c = coefficients
    return np.concatenate([small, D.diagonal() != 0, c != 0], axis=None).tobytes()
