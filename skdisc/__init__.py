"""Fast bins, one-hot columns, hashes, feature crosses and sparse models for scikit-learn."""

from skdisc import inspection, io, nn
from skdisc._core.public import publish as _publish
from skdisc._core.versions import show_versions
from skdisc._encoders.batch_one_hot import BatchOneHotEncoder
from skdisc._encoders.bucket_one_hot import BucketOneHotEncoder
from skdisc._encoders.discretization import Discretization
from skdisc._encoders.expander import SparseKernelExpander
from skdisc._encoders.hash_limit_bits import HashLimitBits
from skdisc._encoders.indices import one_hot, segment_one_hot
from skdisc._encoders.lookup import SparseLookup
from skdisc._encoders.percentile import PercentileDiscretizer
from skdisc._encoders.segment_reduce import segment_reduce
from skdisc._encoders.table import TableEncoder
from skdisc._models.linear import SparseLinearClassifier, SparseLinearRegressor
from skdisc._models.mlp import SparseMLPClassifier, SparseMLPRegressor
from skdisc._models.network import NetworkClassifier, NetworkRegressor
from skdisc._pipelines.cross_search import CrossSearch
from skdisc._pipelines.stream import fit_stream
from skdisc._pipelines.tabular import tabular_pipeline
from skdisc._version import __version__

__all__ = [
    "BatchOneHotEncoder",
    "BucketOneHotEncoder",
    "CrossSearch",
    "Discretization",
    "HashLimitBits",
    "NetworkClassifier",
    "NetworkRegressor",
    "PercentileDiscretizer",
    "SparseKernelExpander",
    "SparseLinearClassifier",
    "SparseLinearRegressor",
    "SparseLookup",
    "SparseMLPClassifier",
    "SparseMLPRegressor",
    "TableEncoder",
    "__version__",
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
