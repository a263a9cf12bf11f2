import numpy as np
import pytest
import scipy.linalg

import meanfield_pde as mf
from validation.reference.priors import LAWS


def orthogonal(matrix):
    return np.linalg.qr(matrix)[0] * len(matrix) ** 0.5


def assert_white(prior):
    u, w = prior.atoms, prior.weights
    np.testing.assert_allclose(w * u.T @ u, np.eye(u.shape[1]), atol=1e-13)
    assert w.min() > 0
    assert w.sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize("noise", [0, 1e-15])
def test_equal_rows_merge_into_the_sparse_prior(problem, scale, noise):
    rng = np.random.default_rng(0)
    matrix = rng.permutation(np.repeat([[1.0, 0], [0, 7], [0, 0]], [50, 30, 20], axis=0))
    matrix += noise * rng.normal(size=matrix.shape)
    prior = problem.replace(prior={"matrix": scale * matrix}).prior
    np.testing.assert_allclose(prior.atoms, problem.prior.atoms, atol=1e-13)
    np.testing.assert_allclose(prior.weights, problem.prior.weights)
    np.testing.assert_allclose(prior.atoms[prior.labels], prior.matrix, atol=1e-13)
    assert prior.reduction_error < 1e-13


@pytest.mark.parametrize("angle", [1.0, 1e-3])
def test_columns_move_to_their_polar_factor_and_the_user_is_told(problem, angle):
    matrix = np.array([[1, np.cos(angle)], [0, np.sin(angle)], [0, 0]])
    moved = 2 * np.sin((np.pi / 2 - angle) / 4)  # each turns by half of the missing angle
    with pytest.warns(mf.InputWarning, match=f"by up to {100 * moved:.3g}%"):
        made = problem.replace(prior={"matrix": matrix * [3, 500]})
    np.testing.assert_allclose(made.prior.matrix, 3**0.5 * scipy.linalg.polar(matrix)[0], atol=1e-9)
    assert made.prior.moved == pytest.approx(moved)
    assert mf.Problem(**made.to_dict()) == made
    again = made.replace({"prior.max_atoms": 5})
    assert (again.prior.moved, again.notes) == (made.prior.moved, made.notes)


def test_reduction_keeps_the_second_moment_and_reports_its_error(problem):
    matrix = orthogonal(np.random.default_rng(1).laplace(size=(2000, 2)))
    errors = []
    for count in 4, 16, 64, 256:
        prior = problem.replace(prior={"matrix": matrix, "max_atoms": count}).prior
        assert_white(prior)
        np.testing.assert_allclose(prior.weights, np.bincount(prior.labels, minlength=count) / 2000)
        distance = np.linalg.norm(matrix - prior.atoms[prior.labels]) / 2000**0.5
        assert prior.reduction_error == pytest.approx(distance)
        errors.append(distance)
    assert all(np.divide(errors[1:], errors[:-1]) < 0.6)  # the ideal is 1/2 in two dimensions


def test_reduction_keeps_zeros(problem):
    rng = np.random.default_rng(3)
    matrix = rng.normal(size=(600, 2)) * np.eye(3, 2)[np.arange(600) % 3]
    prior = problem.replace(prior={"matrix": matrix, "max_atoms": 9}).prior
    np.testing.assert_array_equal(prior.atoms[prior.labels] == 0, matrix == 0)


@pytest.mark.parametrize(
    ("kind", "count", "distortion"),
    # The least mean squared errors of any quantizer: 1/count² and the Lloyd–Max values.
    [
        ("uniform", 8, 1 / 64),
        ("gaussian", 2, 1 - 2 / np.pi),
        ("gaussian", 8, 0.03455),
        ("laplace", 2, 0.5),
    ],
)
@pytest.mark.parametrize("sparsity", [None, 0.25])
def test_a_continuous_law_gets_the_best_quantizer(problem, kind, count, distortion, sparsity):
    prior = problem.replace(
        sources=[{"beta": 1}],
        initial={"overlap": 0.5},
        prior={"kind": kind, "sparsity": sparsity, "max_atoms": count + bool(sparsity)},
    ).prior
    assert_white(prior)
    # Stretching the centroids to variance 1 turns a distortion D into 2 − 2√(1 − D).
    assert prior.reduction_error**2 == pytest.approx(2 - 2 * (1 - distortion) ** 0.5, rel=5e-3)


@pytest.mark.parametrize("p", [3, 12])
def test_a_law_of_many_components_keeps_its_second_moment(problem, p):
    keys = {"sources": [{"beta": 1}] * p, "initial": {"overlap": np.eye(1, p)}}
    assert_white(problem.replace(prior={"kind": "exponential", "max_atoms": 60}, **keys).prior)


def test_the_zeros_of_an_earlier_matrix_do_not_pass_to_the_next(problem):
    rng = np.random.default_rng(4)
    sparse = rng.normal(size=(20, 2)) * (rng.random((20, 2)) < 0.6)
    with pytest.warns(mf.InputWarning, match="not orthogonal"):
        first = problem.replace(prior={"matrix": sparse})
    np.testing.assert_array_equal(first.prior.support[first.prior.labels], sparse != 0)
    disjoint = np.eye(3, 2)[np.arange(20) % 3]
    second = first.replace({"prior.matrix": disjoint})
    np.testing.assert_array_equal(second.prior.support[second.prior.labels], disjoint)


def test_rademacher_entries_are_listed_where_the_atoms_suffice(problem):
    keys = {"kind": "rademacher", "sparsity": [0.25, 1], "supports": "independent"}
    prior = problem.replace(prior=keys).prior
    assert prior.law is None
    np.testing.assert_allclose(prior.atoms, [[x, y] for x in (2, 0, -2) for y in (1, -1)])
    np.testing.assert_allclose(prior.weights, np.repeat([1 / 16, 3 / 8, 1 / 16], 2))


@pytest.mark.parametrize("kind", ["gaussian", "laplace", "uniform", "exponential"])
def test_the_rules_of_the_classes_have_the_moments_of_the_law(problem, kind):
    keys = {"kind": kind, "sparsity": [0.8, 0.5], "supports": "independent"}
    fourth = np.zeros(2)
    for weight, factors in problem.replace(prior=keys).prior.law.classes(np.ones(2), 2.0):
        for columns, points, weights in factors:
            fourth[columns] += weight * weights @ points**4
    np.testing.assert_allclose(fourth * [0.8, 0.5], LAWS[kind].moment(4), rtol=1e-7)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"kind": "gaussian", "supports": "independent"}, "prior.sparsity is missing"),
        ({"sparsity": [0.2, 0.1], "supports": "independent"}, "prior.kind is missing"),
        ({"kind": "gaussian", "sparsity": [0.8, 0.5]}, 'supports = "independent"'),
        ({"kind": "gaussian", "sparsity": [0.2, 0.1], "supports": "shared"}, "prior.supports"),
        ({"kind": "gaussian", "sparsity": [0.2, 0.1], "max_atoms": 4}, "do not span"),
    ],
)
def test_a_bad_law_is_refused_with_the_remedy(problem, prior, message):
    with pytest.raises(mf.InputError, match=message):
        problem.replace(prior=prior)


@pytest.mark.parametrize("supports", ["disjoint", "independent"])
def test_each_row_is_found_in_its_box_among_many(problem, supports):
    keys = {"kind": "laplace", "sparsity": [0.3, 0.4], "supports": supports, "max_atoms": 300}
    law = problem.replace(prior=keys).prior.law
    boxes, rng = np.array(law.boxes), np.random.default_rng(0)
    levels = rng.integers(0, boxes.max(), (2000, 2))
    levels[rng.random(levels.shape) < 0.4] = -1
    inside = ((boxes[..., 0] <= levels[:, None]) & (levels[:, None] < boxes[..., 1])).all(axis=2)
    expected = np.where(inside.any(axis=1), inside.argmax(axis=1), -1)
    np.testing.assert_array_equal(law.classes_of(levels.T), expected)
