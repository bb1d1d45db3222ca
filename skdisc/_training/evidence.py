"""The two estimates by which a model finds its own L2 penalties.

With a normal prior on some weights w and Laplace's approximation, the penalty λ that maximises the
evidence satisfies λ = φ γ / |w|² (MacKay, 1992), where γ is the weights' effective degrees of
freedom and φ the dispersion.
"""

from typing import Any

import numpy as np


def evidence_penalty(dispersion: float, dof: Any, squared_norm: Any) -> Any:
    """The next λ, from the weights that the last one gave. Takes numbers or arrays."""
    return dispersion * dof / (squared_norm + 1e-300)


def pearson_dispersion(
    gradients: np.ndarray, weights: np.ndarray | None, curvature: float, inflation: Any = 1.0
) -> float:
    """The variance of the summed gradient over the summed Hessian, `curvature` (White, 1982).

    The `gradients` are weighted, and a row of weight w counts as w observations. `inflation`
    multiplies each row's square, as a residual is smaller than its noise by what the fit took.
    """
    squares = np.square(gradients, dtype=np.float64) * inflation
    if weights is not None:
        squares /= np.maximum(weights, 1e-300)
    return float(squares.sum()) / (curvature + 1e-300)
