import numpy as np
import pytest

from validation.paper.indian_pines import load_scene

datasets = pytest.importorskip("tensorly.datasets")


@pytest.fixture(scope="module")
def scene():
    return load_scene()


def test_the_pixels_are_white_and_the_components_orthogonal(scene):
    pixels = scene.white.reshape(-1, 200)
    np.testing.assert_allclose(np.cov(pixels.T, bias=True), np.eye(200), atol=1e-6)
    np.testing.assert_allclose(scene.U.T @ scene.U / 200, np.eye(2), atol=1e-12)


def test_the_components_lead_back_to_the_mean_spectra_of_the_classes(scene):
    data = datasets.load_indian_pines()
    means = [data.tensor[data.ticks[0] == label].mean(axis=0) for label in (13, 6)]
    recovered = scene.spectra(scene.U).T + data.tensor.mean(axis=(0, 1))
    np.testing.assert_allclose(recovered, means, rtol=1e-9)
