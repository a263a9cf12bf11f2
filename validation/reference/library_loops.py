"""Online least squares as libraries run it, in literal NumPy. It shares nothing with `simulate`."""

import numpy as np


def truncated_sgd(samples, labels, eta, alpha, w):
    """The weights after one pass with the L1 of Tsuruoka, Tsujii and Ananiadou, as in scikit-learn.

    Each weight is pulled towards 0, but not past it, by the penalty that it has not yet received.
    """
    w, owed, received = w.copy(), 0.0, np.zeros(len(w))
    for sample, label in zip(samples, labels, strict=True):
        stepped = w + eta * (label - w @ sample) * sample
        owed += eta * alpha
        down = np.maximum(stepped - (owed + received), 0)
        up = np.minimum(stepped + (owed - received), 0)
        w = np.where(stepped > 0, down, np.where(stepped < 0, up, 0))
        received += w - stepped
    return w
