"""Ridge regression on fixed rows, with exact leave-one-out predictions."""

import numpy as np

from relvae.prediction.linear import Linear


class Ridge:
    """A ridge regression whose rows are fixed, so that each fit to new targets is one product.

    The last `differences` rows are each one image less another. They have no intercept.
    """

    def __init__(self, rows: np.ndarray, penalty: float, differences: int = 0) -> None:
        self._has_intercept = np.arange(len(rows)) < len(rows) - differences
        self._share = self._has_intercept / max(1, self._has_intercept.sum())  # Of each row, in a mean.
        self._centre = (self._share @ rows).astype(rows.dtype)
        self._rows = rows - self._has_intercept[:, None] * self._centre
        count, width = rows.shape
        if count < width:
            self._solver = self._rows.T @ _inverse(self._rows @ self._rows.T, penalty)
        else:
            self._solver = _inverse(self._rows.T @ self._rows, penalty) @ self._rows.T
        self._leverages = np.einsum("nd,dn->n", self._rows, self._solver) + self._share

    def fit(self, targets: np.ndarray) -> Linear:
        """The map from rows to `targets` (rows, columns)."""
        mean = self._share @ targets
        centred = targets - self._has_intercept[:, None] * mean
        weight = self._solver @ centred.astype(self._solver.dtype)
        return Linear(weight, mean - self._centre @ weight)

    def left_out(self, targets: np.ndarray) -> np.ndarray:
        """For each row, what a fit to all the other rows predicts."""
        weight, _ = self.fit(targets)
        fitted = self._rows @ weight + self._has_intercept[:, None] * (self._share @ targets)
        leverages = self._leverages[:, None].clip(max=1 - 1e-6)
        return (fitted - leverages * targets) / (1 - leverages)


def _inverse(products: np.ndarray, penalty: float) -> np.ndarray:
    return np.linalg.inv(products + penalty * np.eye(len(products))).astype(products.dtype)
