"""What is said of the user's samples: nothing of sound ones, and the cause of faulty ones."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.model.sources import Source
from validation.whiteness import FAULTS, NOISES, SOURCES, doubts, sound


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("noise", NOISES)
def test_sound_samples_pass_at_any_size(rng, noise):
    sizes = [(3, 1), (3, 40), (4, 300), (30, 5), (30, 100), (1000, 33)]
    assert not any(doubts(*sound(rng, n, count, noise)) for n, count in sizes for _ in range(3))


@pytest.mark.parametrize(("n", "count"), [(10, 40), (10, 3000), (3000, 40)])
def test_centred_and_whitened_samples_pass(rng, n, count):
    sources = [Source(spread=1.0)]
    Y, U = sound(rng, n, count, sources=sources)
    Y -= Y.mean(0)
    if count > n:
        left, _, right = np.linalg.svd(Y, full_matrices=False)
        Y = left @ right * count**0.5
    assert doubts(Y, U, sources) is None


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_named(rng, fault):
    (Y, U), (spoil, words) = sound(rng, 100, 1500), FAULTS[fault]
    assert words in doubts(spoil(Y), U)


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_any_scale_is_named(rng, scale):
    Y, U = sound(rng, 20, 100)
    assert ("standard deviation" if scale else "all zero") in doubts(scale * Y, U)


def test_other_sources_than_the_problems_are_named(rng):
    Y, U = sound(rng, 20, 2000)
    assert "moments of source 1" in doubts(Y, U[:, ::-1])
    assert "moments of source 2" in doubts(Y, U, [SOURCES[0], SOURCES[1].with_variance(1)])
    assert "moments of source 1" in doubts(Y, U, [Source(spread=1.0, shape="gaussian"), SOURCES[1]])
    normal = [Source(spread=1.0, shape="gaussian")] * 2
    Y, U = sound(rng, 20, 2000, sources=normal)
    c = Y @ U / 20
    Y += np.outer(0.6 * c[:, 0] - 0.2 * c[:, 1], U[:, 1])
    assert "sources 1 and 2 have the correlation 0.6" in doubts(Y, U, normal)


def test_simulate_warns_before_any_work_and_at_the_users_line(make_problem, rng):
    Y, U = sound(rng, 50, 500)
    problem = make_problem(prior={"matrix": U, "max_atoms": 4})
    with pytest.raises(mf.InputWarning, match="do not hold the problem's sources"):
        mf.simulate(problem, [10], data=Y)
    with pytest.warns(mf.InputWarning, match="not white.*multiply them by √n") as caught:
        mf.simulate(problem, [10], data=Y / 50**0.5, bins=2)
    assert caught[0].filename == __file__
