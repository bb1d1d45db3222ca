"""The layers from which to build a network for `NetworkClassifier` or `NetworkRegressor`.

A layer takes its input, a parent layer or a list of them, as its first argument. Layers are
immutable descriptions. The estimator owns the weights, and checks the layers' arguments in `fit`.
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
