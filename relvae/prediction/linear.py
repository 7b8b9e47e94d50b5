"""Ridge and logistic regression, each along a path of strengths."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# Penalties on the squared weights, for rows whose mean squared length is 1. The first serves if nothing can choose.
RIDGE_PENALTIES = (0.3, 0.003, 0.01, 0.03, 0.1, 1.0, 3.0, 10.0)
LOGISTIC_PENALTIES = (1.0, 0.1, 0.01, 0.001)  # Each starts from the one before.
ITERATIONS = 40
NEGLIGIBLE = 1e-9  # Of the largest variance.


class Linear(NamedTuple):
    """The map `rows @ weight + bias`."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weight + self.bias


class Basis(NamedTuple):
    """Rows in the coordinates of their principal axes, in which a ridge is a division.

    Attributes:
        axes: (width, rank), such that `coordinates` is `rows @ axes`.
        squares: Each coordinate's sum of squares.
    """

    axes: np.ndarray
    coordinates: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, deviations: np.ndarray | float = 1.0) -> "Basis":
        """Each column is divided by its deviation, and then all by one number, for a mean squared length of 1."""
        length = float(np.sqrt(np.square(rows / deviations).sum(axis=1).mean())) or 1.0
        factors = np.broadcast_to(1 / (deviations * length), rows.shape[1:])
        scaled = rows * factors
        is_wide = len(rows) < rows.shape[1]
        squares, vectors = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        kept = squares > NEGLIGIBLE * squares[-1]
        squares = squares[kept]
        vectors = vectors[:, kept]
        axes = scaled.T @ (vectors / np.sqrt(squares)) if is_wide else vectors
        return cls(axes * factors[:, None], scaled @ axes, squares)

    def ridge(self, targets: np.ndarray, penalty: float) -> np.ndarray:
        """The weights on the coordinates."""
        return self.coordinates.T @ targets / (self.squares + penalty)[:, None]


def ridge_path(basis: Basis, targets: np.ndarray) -> list[np.ndarray]:
    """Weights (width, targets) for each penalty. There is no intercept."""
    return [basis.axes @ basis.ridge(targets, penalty) for penalty in RIDGE_PENALTIES]


def logistic_path(basis: Basis, one_hot: np.ndarray) -> list[Linear]:
    """A multinomial logistic regression for each penalty. The intercept's is slight, so that it stays finite."""
    count, classes = one_hot.shape
    rows = np.column_stack([basis.coordinates, np.ones(count)]).astype(np.float32)
    targets = np.ascontiguousarray(one_hot.T, np.float32)
    weights = np.zeros((rows.shape[1], classes))
    path = []
    for penalty in LOGISTIC_PENALTIES:
        penalties = np.append(np.full(len(basis.squares), penalty), 0.1)[:, None]
        # Steps of about each coordinate's inverse curvature save most of the iterations.
        steps = (np.append(basis.squares, count)[:, None] / (4 * classes) + penalties) ** -0.5

        def loss(flat: np.ndarray, penalties: np.ndarray = penalties, steps: np.ndarray = steps) -> Evaluated:
            tried = flat.reshape(-1, classes) * steps
            error, slopes = cross_entropy(tried.T.astype(np.float32) @ rows.T, targets)
            gradient = (slopes @ rows).T + penalties * tried
            return error + (penalties * tried * tried).sum() / 2, (gradient * steps).ravel()

        weights = descend(loss, (weights / steps).ravel()).reshape(-1, classes) * steps
        path.append(Linear(basis.axes @ weights[:-1], weights[-1]))
    return path


Evaluated = tuple[float, np.ndarray]  # A loss and its gradient.


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis, that of the classes. Over a short last axis, NumPy takes ten times as long."""
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def cross_entropy(logits: np.ndarray, targets: np.ndarray) -> Evaluated:
    """Of logits (classes, images), summed over the images, each of which weighs as much as its targets sum to."""
    logs = log_softmax(logits)
    return -float((targets * logs).sum(dtype=np.float64)), np.exp(logs) * targets.sum(axis=0) - targets


def descend(
    loss: Callable[[np.ndarray], Evaluated], start: np.ndarray, lowest: Sequence[float | None] | None = None
) -> np.ndarray:
    """The minimum of a convex loss, by L-BFGS."""
    from scipy.optimize import minimize  # `relvae predict` would wait half a second for it.

    bounds = [(low, None) for low in lowest] if lowest else None
    options = {"maxiter": ITERATIONS, "ftol": 1e-6}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
