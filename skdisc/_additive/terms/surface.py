"""A pair's smooth effect: a few products of cosines, whose variances fall with their frequency.

This is a Gaussian process of the Matérn kind in a reduced basis (Solin and Särkkä, 2020). It needs
only the sums in the cells of one fine grid.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skdisc._additive.rows.cells import Cells
from skdisc._additive.rows.fields import TermViews
from skdisc._additive.rows.rows import Rows
from skdisc._additive.terms.term import Term

_PENALTIES = 2.0 ** np.arange(-1, 20)


class Axis(NamedTuple):
    """The functions of one field. The first is the constant."""

    values: np.ndarray  # groups x functions
    products: np.ndarray  # groups x pairs of functions
    frequencies: np.ndarray


@lru_cache(maxsize=64)
def axis_of(n_ordered: int, are_seen: tuple[bool, ...], n_cosines: int) -> Axis:
    """Cosines over the ordered groups, and an indicator for each later one that has rows."""
    frequencies = np.arange(1, min(n_cosines + 1, n_ordered))
    cosines = np.zeros((n_ordered + len(are_seen), len(frequencies)))
    places = (np.arange(n_ordered) + 0.5) / n_ordered
    cosines[:n_ordered] = np.sqrt(2) * np.cos(np.pi * np.outer(places, frequencies))
    indicators = np.eye(len(cosines))[:, n_ordered + np.flatnonzero(are_seen)]
    values = np.column_stack([np.r_[np.ones(n_ordered), are_seen], cosines, indicators])
    products = (values[:, :, None] * values[:, None]).reshape(len(values), -1)
    return Axis(values, products, np.r_[0, frequencies, np.ones(indicators.shape[1])])


class Basis:
    """The products of two axes' functions, less what each field could hold alone.

    So a surface gets no credit for its fields' own effects, and does not fight them in a sweep.
    Tables are outputs x groups x groups. All coefficients have the same prior variance, and
    together they give about that variance to a cell.
    """

    def __init__(
        self, axes: list[Axis], frequency: float, hessians: np.ndarray, ridge: float
    ) -> None:
        """The variances fall from about this `frequency` on."""
        self.first, self.second = axes
        grid = np.broadcast_arrays(self.first.frequencies[:, None], self.second.frequencies)
        squares, is_joint = (grid[0] ** 2 + grid[1] ** 2).ravel(), (grid[0] * grid[1]).ravel() > 0
        joint, alone = np.flatnonzero(is_joint), np.flatnonzero(~is_joint)
        deviations = (frequency**2 + squares[joint]) ** -1.5
        deviations /= np.linalg.norm(deviations)
        gram = self._gram(hessians)
        own = gram[:, alone]
        ridges = ridge * (gram[:, :1, :1] + 1) * np.diag(squares[alone] + 1e-3)
        held = np.linalg.solve(own[:, :, alone] + ridges, own[:, :, joint])
        self.mixing = np.zeros((len(hessians), len(squares), len(joint)))
        self.mixing[:, joint, np.arange(len(joint))] = deviations
        self.mixing[:, alone] = -held * deviations
        self.first_hessian = self.mixing.swapaxes(1, 2) @ gram @ self.mixing

    def _gram(self, table: np.ndarray) -> np.ndarray:
        a, b = len(self.first.frequencies), len(self.second.frequencies)
        sums = self.first.products.T @ table @ self.second.products
        return sums.reshape(-1, a, a, b, b).swapaxes(2, 3).reshape(-1, a * b, a * b)

    def hessian(self, table: np.ndarray) -> np.ndarray:
        return self.mixing.swapaxes(1, 2) @ self._gram(table) @ self.mixing

    def gradient(self, table: np.ndarray) -> np.ndarray:
        """Outputs x coefficients x 1."""
        sums = self.first.values.T @ table @ self.second.values
        return self.mixing.swapaxes(1, 2) @ sums.reshape(len(table), -1, 1)

    def table(self, coefficients: np.ndarray) -> np.ndarray:
        first, second = self.first.values, self.second.values
        mixed = (self.mixing @ coefficients).reshape(len(coefficients), first.shape[1], -1)
        return first @ mixed @ second.T

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """Of the cells, from the covariance of the coefficients."""
        a, b = len(self.first.frequencies), len(self.second.frequencies)
        mixed = self.mixing @ covariance @ self.mixing.swapaxes(1, 2)
        mixed = mixed.reshape(-1, a, b, a, b).swapaxes(2, 3).reshape(-1, a * a, b * b)
        return self.first.products @ mixed @ self.second.products.T

    def evidence(self, gradients: np.ndarray) -> tuple[float, float]:
        """The best gain and its penalty, given the gradients that go with the first Hessians."""
        hessians, vectors = np.linalg.eigh(self.first_hessian)
        squares = (vectors.swapaxes(1, 2) @ self.gradient(gradients)).reshape(-1, 1) ** 2
        hessians = hessians.reshape(-1, 1).clip(0)
        gains = (squares / (hessians + _PENALTIES) - np.log1p(hessians / _PENALTIES)).sum(axis=0)
        return float(gains.max()) / 2, float(_PENALTIES[gains.argmax()])


class Surface(Term):
    """It has a weight for every cell, but its penalty is on the coefficients of its basis."""

    def __init__(self, views: TermViews, rows: Rows, basis: Basis, penalty: float) -> None:
        self.views = views
        cells = self.cells_in(rows)
        shape = len(cells), rows.n_outputs
        super().__init__(views, cells, np.zeros(shape), np.zeros(shape, np.float32), penalty)
        self.basis, self.n_steps = basis, 0
        self.coefficients = np.zeros((*basis.first_hessian.shape[:2], 1))

    def cells_in(self, rows: Rows) -> Cells:
        return rows.all_cells(self.views)

    def seen(self) -> np.ndarray:
        return np.ones(len(self.cells.keys), bool)

    def move_to(self, cells: Cells) -> None:
        self.cells, self.n_steps = cells, 0

    def step(self, rows: Rows) -> None:
        """A Newton step by a recent Hessian, as far as is best under the present one."""
        basis, penalty, sums = self.basis, self.penalty, rows.sums(self.cells)
        shape = rows.n_outputs, len(basis.first.values), -1
        gradients, hessians = (each[1:].T.reshape(shape) for each in sums)
        if self.n_steps % rows.tuning.steps_per_surface_hessian == 0 or self.n_steps == 2:
            self._invert(hessians)
            self.hessians = sums[1].astype(np.float32)
        self.n_steps += 1
        gradient = basis.gradient(gradients) + penalty * self.coefficients
        direction = -self.covariance @ gradient
        table = basis.table(direction)
        curvatures = np.einsum("kij,kij->k", hessians * table, table)
        curvatures += penalty * np.einsum("kij,kij->k", direction, direction)
        lengths = -np.einsum("kij,kij->k", gradient, direction) / (curvatures + 1e-300)
        longest = rows.max_step / np.maximum(np.abs(table).max(axis=(1, 2)), 1e-30)
        lengths = np.minimum(rows.relaxation * lengths, longest)
        self.coefficients = self.coefficients + lengths[:, None, None] * direction
        steps = np.zeros_like(self.weights)
        steps[1:] = table.reshape(len(table), -1).T * lengths
        rows.add(self.cells, steps, sums[1])
        self.weights += steps
        self.squared_norm = float(np.vdot(self.coefficients, self.coefficients))

    def _invert(self, hessians: np.ndarray) -> None:
        hessian = self.basis.hessian(hessians)
        ridge = self.penalty + 1e-12 * hessian.max()
        self.covariance = np.linalg.inv(hessian + ridge * np.eye(hessian.shape[1]))
        self.effective_dof = float(np.vdot(self.covariance, hessian))
        self._variances = np.zeros_like(self.weights)
        self._variances[1:] = self.basis.variances(self.covariance).reshape(len(hessian), -1).T

    def variances(self, rows: Rows) -> np.ndarray:
        return self._variances
