"""Fast bins, one-hot columns, hashes, feature crosses and sparse models for scikit-learn."""

from skdisc import export, inspection, io, nn
from skdisc._additive.estimators import AdditiveClassifier, AdditiveRegressor
from skdisc._binning.given.bucket_one_hot import BucketOneHotEncoder
from skdisc._binning.given.discretization import Discretization
from skdisc._binning.hash_limit_bits import HashLimitBits
from skdisc._binning.percentile import PercentileDiscretizer
from skdisc._core.public import publish as _publish
from skdisc._core.versions import show_versions
from skdisc._cross_search.estimator import CrossSearch
from skdisc._cross_search.tabular import tabular_pipeline
from skdisc._crosses.expander import SparseKernelExpander
from skdisc._fitting.stream import fit_stream
from skdisc._linear.estimators import SparseLinearClassifier, SparseLinearRegressor
from skdisc._networks.estimators import NetworkClassifier, NetworkRegressor
from skdisc._networks.fm import SparseFMClassifier, SparseFMRegressor
from skdisc._networks.mlp import SparseMLPClassifier, SparseMLPRegressor
from skdisc._segments.indices import one_hot, segment_one_hot
from skdisc._segments.lookup import SparseLookup
from skdisc._segments.segment_reduce import segment_reduce
from skdisc._table.batch_one_hot import BatchOneHotEncoder
from skdisc._table.table_encoder import TableEncoder
from skdisc._version import __version__
from skdisc._wide_deep.estimators import WideDeepClassifier, WideDeepRegressor

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "BatchOneHotEncoder",
    "BucketOneHotEncoder",
    "CrossSearch",
    "Discretization",
    "HashLimitBits",
    "NetworkClassifier",
    "NetworkRegressor",
    "PercentileDiscretizer",
    "SparseFMClassifier",
    "SparseFMRegressor",
    "SparseKernelExpander",
    "SparseLinearClassifier",
    "SparseLinearRegressor",
    "SparseLookup",
    "SparseMLPClassifier",
    "SparseMLPRegressor",
    "TableEncoder",
    "WideDeepClassifier",
    "WideDeepRegressor",
    "__version__",
    "export",
    "fit_stream",
    "inspection",
    "io",
    "nn",
    "one_hot",
    "segment_one_hot",
    "segment_reduce",
    "show_versions",
    "tabular_pipeline",
]

_publish(__name__)
