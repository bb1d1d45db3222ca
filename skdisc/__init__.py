"""Fast bins, one-hot columns, hashes, feature crosses and sparse models for scikit-learn."""

from skdisc._core.versions import show_versions
from skdisc._encoders.batch_one_hot import BatchOneHotEncoder
from skdisc._encoders.expander import SparseKernelExpander
from skdisc._encoders.percentile import PercentileDiscretizer
from skdisc._encoders.table import TableEncoder
from skdisc._models.linear import SparseLinearClassifier, SparseLinearRegressor
from skdisc._version import __version__

__all__ = [
    "BatchOneHotEncoder",
    "PercentileDiscretizer",
    "SparseKernelExpander",
    "SparseLinearClassifier",
    "SparseLinearRegressor",
    "TableEncoder",
    "__version__",
    "show_versions",
]
