"""What all networks share: their graph and their weights, in and out of training."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from skdisc._core.csr import Csr, to_scipy
from skdisc._core.fields import training_fields
from skdisc._core.layout import Layout
from skdisc._core.matrix import Matrix
from skdisc._core.memory import reserving
from skdisc._core.params import check_int
from skdisc._networks.graph import DENSIFY, Graph, Node, compile_graph
from skdisc._networks.learner import NetworkLearner
from skdisc._networks.network import LayerArrays, Network, cross_layouts, unknown_layer
from skdisc._training.losses import IDENTITY
from skdisc._training.model import Model, Task
from skdisc._training.settings import Settings, is_auto

_FREE_TO_CHANGE = ("rate", "layer", "name", "centring")


class NetworkModel(Model):
    """Saves `_graph`, the compiled nodes with the fields of X, and `_state`, the learner's."""

    batch_size: int | str
    _graph: dict[str, Any]
    _state: dict[str, Any]
    _rows_for_early_stopping = 500  # a network overfits where a linear model would not

    @abstractmethod
    def _last_layer(self) -> Any:
        """The network that the parameters describe."""

    @property
    def layer_weights_(self) -> Mapping[str, np.ndarray]:
        """A copy of each named layer's weights, with a row per input column."""
        self._require_fitted()
        return LayerArrays(self._fitted_network(), intercepts=False)

    @property
    def layer_intercepts_(self) -> Mapping[str, np.ndarray]:
        """A copy of each named `Linear` layer's intercept."""
        self._require_fitted()
        return LayerArrays(self._fitted_network(), intercepts=True)

    def layer_output(self, X: Any, name: str) -> Any:
        """What a named layer gives for each row in prediction.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_samples, n_features)
        name : str

        Returns
        -------
        ndarray of shape (n_samples, width), or a CSR matrix for a sparse layer
        """
        self._require_fitted()
        named, network = self._graph["named"], self._fitted_network()
        if not isinstance(name, str) or name not in named:
            raise ValueError(unknown_layer(name, list(named)))
        csr, _ = self._read_known_columns(X)
        number, is_sparse = named[name]
        n_rows, node = csr.shape[0], network.nodes[number]
        if node["kind"] < DENSIFY:
            rows = network.sparse_output(csr, np.arange(n_rows, dtype=np.int64), number)
            matrix = to_scipy(rows, np.float64)
            if is_sparse:
                return matrix
        with reserving(8 * n_rows * node["width"], "The result", "Pass fewer rows at a time."):
            if node["kind"] < DENSIFY:
                return matrix.toarray()
            out = np.empty((n_rows, node["width"]))
        network.predict(csr, None, IDENTITY, out, self.n_jobs, number)
        return out

    def _fitted_network(self) -> Network:
        nodes = self._graph["nodes"]
        crosses = self._derived("crosses", lambda: cross_layouts(nodes), nodes)
        return Network(nodes, self._state, crosses)

    def _learner(self, task: Task, graph: Graph) -> NetworkLearner:
        size = None
        if not is_auto(self.batch_size):
            size = check_int("batch_size, unless 'auto',", self.batch_size, 1, 2**31 - 1)
        compile_graph(self._last_layer(), graph)
        return NetworkLearner(graph, task.loss, task.epsilon, size)

    def _new_learner(self, settings: Settings, task: Task, matrix: Matrix, seed: int) -> Any:
        layout, n_columns = training_fields(getattr(self, "fields", None), matrix), matrix.shape[1]
        generator = np.random.default_rng(seed)
        graph = Graph(settings, n_columns, matrix.names, layout, task.loss.n_outputs, generator)
        learner = self._learner(task, graph)
        learner.start(seed)
        return learner

    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> Any:
        fields, names = self._graph["fields"], self._fitted_names()
        layout = None if fields is None else Layout(**fields)
        graph = Graph(settings, self.n_features_in_, names, layout, task.loss.n_outputs, None)
        learner = self._learner(task, graph)
        if not _same(
            list(map(_structure, graph.nodes)), list(map(_structure, self._graph["nodes"]))
        ):
            raise ValueError(
                "The network's layers have changed since it was fitted, so training cannot "
                "continue. Restore them, or call fit with warm_start=False."
            )
        learner.resume(self._state, new_data=new_data)
        return learner

    def _keep_learner(self, learner: NetworkLearner) -> None:
        graph, settings = learner.graph, learner.settings
        fields = None if graph.layout is None else graph.layout.state()
        self._graph = {"nodes": graph.nodes, "named": graph.named, "fields": fields}
        self._state = learner.state
        alpha = settings.alpha
        if alpha is None:
            alpha = learner.auto_alpha((learner.tables or list(learner.blocks))[0])
        self.alpha_ = alpha.copy() if isinstance(alpha, np.ndarray) else alpha
        self.learning_rate_ = settings.learning_rate or learner.auto_learning_rate(
            settings.optimizer
        )
        self.batch_size_ = learner.batch_size()

    def _fill_outputs(self, X: Csr, offsets: np.ndarray | None, link: int, out: np.ndarray) -> None:
        self._fitted_network().predict(X, offsets, link, out, self.n_jobs)


def _structure(node: Node) -> Node:
    return {key: value for key, value in node.items() if key not in _FREE_TO_CHANGE}


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)
