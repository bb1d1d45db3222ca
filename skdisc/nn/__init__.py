"""Layers: immutable descriptions of a graph, for `NetworkClassifier` and `NetworkRegressor`.

A layer takes its parent, or a list of parents, first. The estimator owns the weights, and checks
the layers' arguments in `fit`.
"""

from skdisc._core.public import publish as _publish
from skdisc.nn._layers import (
    DenseData,
    Dot,
    DropOut,
    FactorizationMachine,
    Linear,
    ReLU,
    SeLU,
    SiLU,
    SparseData,
    SparseKernelExpander,
    SparseLookup,
    TanH,
)

__all__ = [
    "DenseData",
    "Dot",
    "DropOut",
    "FactorizationMachine",
    "Linear",
    "ReLU",
    "SeLU",
    "SiLU",
    "SparseData",
    "SparseKernelExpander",
    "SparseLookup",
    "TanH",
]

_publish(__name__)
