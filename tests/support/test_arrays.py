"""Other libraries' arrays, wherever a user gives numbers. Torch and ml_dtypes are optional."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import meanfield_pde as mf
from meanfield_pde._support.arrays import as_array

U = np.array([[2, 0], [0, 2], [0, 0], [0, 0]] * 5, float)  # exact in every precision


class Tensor:
    """As much of torch's as the conversion needs. NumPy takes neither a gradient nor bfloat16."""

    def __init__(self, values, has_gradient=True, size=2):
        self._values, self._has_gradient, self._size = np.array(values), has_gradient, size
        self.shape, self.ndim = self._values.shape, self._values.ndim

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(Tensor, self._values)

    def numpy(self):
        if self._has_gradient:
            raise RuntimeError("it has a gradient")
        if self._size == 2:
            raise TypeError("unsupported type")
        return self._values

    def __array__(self, *_, **__):
        return self.numpy()

    def detach(self):
        return Tensor(self._values, False, self._size)

    def float(self):
        return Tensor(self._values, self._has_gradient, 4)

    def cpu(self):
        return self


def in_torch(values):
    torch = pytest.importorskip("torch")
    return torch.tensor(np.array(values, float), dtype=torch.bfloat16, requires_grad=True)


def in_bfloat16(values):
    return np.array(values, pytest.importorskip("ml_dtypes").bfloat16)


def nullable(values):
    if not np.ndim(values):
        return pd.array([values], "Float32")[0]
    return (pd.DataFrame if np.ndim(values) == 2 else pd.Series)(values).astype("Float64")


def in_a_list(values):
    return list(Tensor(values)) if np.ndim(values) else Tensor(values)


def results(form):
    problem = mf.Problem(
        tau={"times": form([0, 1]), "values": form([0.25, 0.125])},
        score="-x^3",
        sources=[{"beta": form(0.5)}, {"values": form([1, -1]), "probabilities": form([0.5, 0.5])}],
        prior={"matrix": form(U)},
        regularizer={"kind": "l1", "strength": form([0.25])},
        initial={"overlap": form([[0.5, 0.25]])},
    )
    X, times, bins = np.sign(np.cos(np.arange(20.0)))[None], form([0.5]), form([-9, 0, 9])
    problem = problem.replace({"initial.estimates": form(X)})
    own = mf.from_estimates(problem, form(X), form(U), times, bins=bins)
    return problem, own, mf.simulate(problem, times, n=form(20), runs=1, bins=bins, workers=1)


@pytest.mark.parametrize("form", [Tensor, in_a_list, nullable, in_torch, in_bfloat16])
def test_each_form_gives_the_result_of_plain_arrays(form):
    (problem, *runs), (plain, *expected) = results(form), results(np.array)
    assert problem == plain
    assert all(ours.identical(theirs) for ours, theirs in zip(runs, expected, strict=True))


def test_more_forms_of_a_matrix(problem):
    plain, frame = problem.replace(prior={"matrix": U}), pd.DataFrame(U)
    mixed = frame.astype({0: "Int64"}), frame.astype(object), U.astype(int) * Fraction(1, 2)
    for matrix in *mixed, (frame > 0).astype("boolean"), scipy.sparse.coo_array(U):
        assert problem.replace(prior={"matrix": matrix}) == plain


def test_what_is_missing_or_no_number_is_refused(problem):
    frame = nullable(U)
    frame.iloc[3, 1] = pd.NA
    with pytest.raises(mf.InputError, match=r"prior\.matrix\.3\.1 = nan"):
        problem.replace(prior={"matrix": frame})
    for matrix in frame > 0, frame.astype("string"), [[10**400, 1]], [[None, 1]]:
        with pytest.raises(mf.InputError, match="rows of numbers"):
            problem.replace(prior={"matrix": matrix})


def test_an_array_is_not_copied_and_a_vast_sparse_one_not_filled():
    assert as_array(U) is U
    with pytest.raises(mf.InputError, match="of memory"):
        as_array(scipy.sparse.coo_array((10**8, 10**8)))
