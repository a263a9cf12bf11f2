import math
import pickle

import numpy as np
import pytest

import meanfield_pde as mf

X = np.linspace(-2, 2, 12).reshape(3, 4)


def cube_in_place(x):
    x **= 3
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (np.tanh, np.tanh(X)),
        (math.tanh, np.tanh(X)),
        (lambda x: x if x > 0 else 0, np.maximum(X, 0)),
        (lambda x: np.array([math.sin(entry) for entry in x]), np.sin(X)),
        (lambda x: x > 0, X > 0),
        (cube_in_place, X**3),
    ],
)
def test_a_function_of_any_style_maps_arrays_and_leaves_them_alone(problem, function, expected):
    x = X.copy()
    np.testing.assert_allclose(problem.replace(score=function).score(x), expected, rtol=1e-14)
    np.testing.assert_array_equal(x, X)


def test_an_adapted_function_can_be_pickled(problem):
    own = problem.replace(score=math.tanh)
    assert pickle.loads(pickle.dumps(own)) == own


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x / abs(x), "gives nan at x = 0"),
        (np.sqrt, "gives nan at x = -"),
        (math.log, "fails with ValueError"),
        (lambda x, y: x, "fails with TypeError"),
        (lambda x: None, "fails with"),
        (lambda x: 1j * x, "fails with"),
        (lambda x: x - x.mean(), "depends on the others"),
    ],
)
@pytest.mark.parametrize("key", ["score", "regularizer.function"])
def test_bad_functions_are_refused(problem, key, function, message):
    with pytest.raises(mf.InputError, match=f"{key} = .*{message}"):
        problem.replace({key: function})


@pytest.mark.parametrize(
    ("phi", "kinks", "missing"),
    [
        (np.sign, [], "0"),
        (lambda x: np.sign(x) * (abs(x) < 0.7), [0], "-0.7, 0.7"),
        (lambda x: 5 * x - 1e-3 * (x > 1 / 3), [0.3333], "0.333333333"),
        (lambda x: np.sign(x) + (x > 1e-4), [0], "0.0001"),
        (lambda x: 1.0 if x > 12.5 else 0.0, [], "12.5"),
    ],
)
def test_an_undeclared_jump_is_found(problem, phi, kinks, missing):
    with pytest.raises(mf.InputError, match=f"jumps at x = {missing}"):
        problem.replace(regularizer={"function": phi, "kinks": kinks})


@pytest.mark.parametrize(
    ("phi", "kinks"),
    [
        (lambda x: np.sign(x) * (abs(x) < 0.7), [0.7, 0, -0.7]),
        (lambda x: np.tanh(1e5 * x), []),
        (lambda x: x**5, []),
        (np.cbrt, []),
        (np.zeros_like, []),
    ],
)
def test_steep_functions_and_declared_jumps_pass(problem, phi, kinks):
    own = problem.replace(regularizer={"function": phi, "kinks": kinks, "strength": 2}).regularizer
    assert own.kinks == tuple(sorted(kinks))
    np.testing.assert_array_equal(own(X), 2 * phi(X))
