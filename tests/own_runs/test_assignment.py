"""U as people draw it is given its atoms, and a U of another law is refused with the reason."""

import numpy as np
import pytest

import meanfield_pde as mf

N = 1000
DISJOINT = {"sparsity": [0.5, 0.1]}
SPIKE_AND_SLAB = {"kind": "gaussian", "sparsity": [0.3, 0.2], "supports": "independent"}
LEVELS = {
    "atoms": [[a, b] for a in (-2, -0.5, 0.5, 2) for b in (-1, 1)],
    "weights": [0.05, 0.05, 0.2, 0.2, 0.2, 0.2, 0.05, 0.05],
}


@pytest.fixture(scope="module")
def under(make_problem):
    return lambda prior: make_problem([1, 1], [[0.1, 0]], prior=prior, output={"bins": 4})


def brought(problem, U):
    """With one estimate, which is the first component itself."""
    return mf.from_estimates(problem, U[:, :1].T, U, [1])


def orthonormal(U):
    Q, R = np.linalg.qr(U)
    return (Q * np.sign(R.diagonal())).astype(np.float32)


def sparse(rng, sparsity, values=1.0):
    return values * (rng.random((N, 2)) < sparsity)


@pytest.mark.parametrize("prior", [DISJOINT, LEVELS, {"kind": "rademacher"}])
@pytest.mark.parametrize("form", [np.asarray, orthonormal])
def test_independent_rows_get_the_atoms_that_they_were_drawn_from(under, prior, form):
    problem, rng = under(prior), np.random.default_rng(0)
    atoms, weights = problem.prior.atoms, problem.prior.weights
    for n in 60, N:
        atom = rng.choice(len(weights), n, p=weights)
        own, held = brought(problem, form(atoms[atom])), np.unique(atom)
        assert (own.state_atom == atom).all()
        means = [own.state_components.values[atom == a].mean(0) for a in held]
        assert np.allclose(own.u_offset[held], means - atoms[held])


@pytest.mark.parametrize("form", [np.asarray, orthonormal])
def test_a_draw_of_a_law_keeps_its_zeros_and_falls_into_its_classes(under, form):
    rng = np.random.default_rng(1)
    U = sparse(rng, [0.3, 0.2], rng.standard_normal((N, 2)))
    own = brought(under(SPIKE_AND_SLAB), form(U))
    assert np.array_equal(own.support.values[own.state_atom], U != 0)
    squares = (own.state_components.values - own.u.values[own.state_atom]) ** 2
    assert np.sqrt(squares.sum(1).mean()) == pytest.approx(own.reduction_error.item(), rel=0.2)


def test_a_matrix_is_known_shuffled_negated_and_before_it_was_made_orthogonal(under):
    rng = np.random.default_rng(2)
    raw, order = rng.random((300, 2)) * [1, 50], rng.permutation(300)
    with pytest.warns(mf.InputWarning, match="not orthogonal"):
        problem = under({"matrix": raw})
    with pytest.warns(mf.InputWarning, match="column 2 negated"):
        negated = brought(problem, raw[order] * [1, -1])
    for own in negated, brought(problem, raw[order]), brought(problem, problem.prior.matrix[order]):
        assert np.array_equal(own.state_components, problem.prior.matrix[order])
        assert np.array_equal(own.state_atom, problem.prior.labels[order])
    rows = rng.integers(300, size=N)
    sample = brought(problem, problem.prior.matrix[rows])
    assert (sample.state_atom == problem.prior.labels[rows]).mean() > 0.9
    with pytest.raises(mf.InputError, match="entries of column 1"):
        brought(problem, rng.laplace(size=(3000, 2)))


def rotated(rng):
    return rng.choice([-1, 1], (N, 2)) @ np.array([[0.96, 0.28], [-0.28, 0.96]])


@pytest.mark.parametrize(
    ("prior", "draw", "message"),
    [
        (DISJOINT, lambda rng: sparse(rng, [0.5, 0.1]), "columns 1 and 2 overlap .* are disjoint"),
        (DISJOINT, lambda rng: np.eye(3)[np.arange(N) % 4 % 3, :2], r"2 .* 25.0% .* is 10.0%"),
        (DISJOINT, lambda rng: rng.standard_normal((N, 2)), "column 1 is non-zero in 100.0%"),
        (
            DISJOINT,
            lambda rng: np.eye(3)[rng.choice(3, N, p=[0.5, 0.1, 0.4]), :2] * rng.random((N, 1)),
            r"U\[\d+\] is .* and the nearest atom is",
        ),
        ({"kind": "rademacher"}, rotated, "the nearest atom is"),
        ({"kind": "rademacher"}, lambda rng: 2 * sparse(rng, 0.7) - 1, "whose weight is 25.0%"),
        ({"kind": "gaussian"}, lambda rng: rng.laplace(size=(N, 2)), "their tails differ"),
        ({"kind": "gaussian"}, lambda rng: abs(rng.normal(size=(N, 2))), "lie below"),
        (
            {"kind": "gaussian"},
            lambda rng: rng.normal(size=(N, 2)) @ [[1, 0.3], [0, 1]],
            "columns 1 and 2 are not orthogonal",
        ),
        (
            SPIKE_AND_SLAB,
            lambda rng: rng.normal(size=(N, 2)) * (rng.random((N, 1)) < [0.3, 0.2]),
            "overlap in .* they do in 6.0%",
        ),
    ],
)
def test_another_law_is_refused_with_the_reason(under, prior, draw, message):
    with pytest.raises(mf.InputError, match=f"U does not fit the prior: .*{message}"):
        brought(under(prior), draw(np.random.default_rng(3)))
