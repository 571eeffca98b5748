"""Branches on the data."""

import numpy as np
from replies import arrays, metrics


def known_either_way(x, y):
    return metrics(mean=float(x.sum()) / len(x) if len(x) > 0 else 0)


def unknown_sparse_or_dense(x, y):
    w = np.zeros(50)
    w -= x.sum()
    return arrays(w[abs(w) > 1e-4] if len(x) > 10 else w)
