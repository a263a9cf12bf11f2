"""Components from the Indian Pines cube, prepared as in the paper's appendix E."""

from dataclasses import dataclass

import numpy as np

CREDIT = (
    "Data: Baumgardner, Biehl and Landgrebe (2015), 220 Band AVIRIS Hyperspectral Image Data Set: "
    "June 12, 1992 Indian Pine Test Site 3, doi:10.4231/R7RX991C, CC BY 3.0."
)
CLASSES = {13: "wheat", 6: "grass and trees"}


@dataclass(frozen=True)
class Scene:
    labels: np.ndarray  # (row, column): each pixel's class
    wavelengths: np.ndarray  # (band,), in nm
    white: np.ndarray  # (row, column, n): the pixels, with mean 0 and covariance I
    colouring: np.ndarray  # (band, n): from white coordinates back to centred spectra
    U: np.ndarray  # (n, class), with UᵀU = nI
    mixing: np.ndarray  # (class, class): the white centroids are U @ mixing

    def spectra(self, components):
        """(band, class): the classes' means less the scene's, from (n, class) components."""
        return self.colouring @ components @ self.mixing


def load_scene():
    try:
        from tensorly.datasets import load_indian_pines
    except ImportError as error:
        raise ImportError("Figure 5 needs the data extra: pip install '.[data]'") from error
    data = load_indian_pines()
    labels, wavelengths = map(np.asarray, data.ticks)
    centred = data.tensor - data.tensor.mean(axis=(0, 1))
    pixels = centred.reshape(labels.size, -1)
    axes, variances, _ = np.linalg.svd(pixels.T @ pixels / len(pixels))
    axes *= np.sign(axes[abs(axes).argmax(axis=0), range(len(axes))])  # LAPACK's signs vary
    white = centred @ axes / np.sqrt(variances)

    centroids = np.stack([white[labels == label].mean(axis=0) for label in CLASSES], axis=1)
    basis, triangle = np.linalg.qr(centroids)
    U = np.sqrt(len(basis)) * basis * np.sign(np.diag(triangle))
    return Scene(labels, wavelengths, white, axes * np.sqrt(variances), U, U.T @ centroids / len(U))
