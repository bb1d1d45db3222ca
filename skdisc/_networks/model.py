"""What all networks share: their graph and their weights, in and out of training."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from skdisc._core.csr import Csr, to_scipy
from skdisc._core.fields import training_fields
from skdisc._core.inputs.matrix import Matrix
from skdisc._core.layout import Layout
from skdisc._core.memory import reserving
from skdisc._core.params import check_int, check_real, draw_seed
from skdisc._networks import trials
from skdisc._networks.graph import DENSIFY, Graph, Node, compile_graph, has_intercept
from skdisc._networks.learner import NetworkLearner
from skdisc._networks.network import LayerArrays, Network, cross_layouts, unknown_layer
from skdisc._networks.state import NetworkState, NetworkWeights
from skdisc._training.batches import Batch
from skdisc._training.folds import MIN_TRIAL_ROWS, trial_splits
from skdisc._training.learner import released_progress
from skdisc._training.loop import History
from skdisc._training.model import Model
from skdisc._training.optimizers import NETWORK_OPTIMIZERS
from skdisc._training.predictor import Task
from skdisc._training.row_losses import IDENTITY
from skdisc._training.settings import Settings, is_auto

_FREE_TO_CHANGE = ("rate", "layer", "name", "centring")


class NetworkModel(Model):
    """`_graph` has the compiled nodes and the fields of X.

    While the model has `_training`, the optimizer's state, its `_weights` are views into that.
    """

    batch_size: int | str
    weight_decay: float
    cool_down: float
    _graph: dict[str, Any]
    _weights: NetworkWeights
    _training: NetworkState | None = None
    _rows_for_early_stopping = 500  # a network overfits where a linear model would not
    _optimizers = NETWORK_OPTIMIZERS
    _added_parameters: ClassVar[tuple[str, ...]] = ("weight_decay", "cool_down")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        weights, training = state.pop("_weights", None), state.pop("_training", None)
        if training is not None:
            state["_state"] = training.saved()
        elif weights is not None:
            state["_weights"] = weights.saved()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (saved := self.__dict__.pop("_state", None)) is not None:
            self._training = NetworkState.from_saved(saved)
            self._weights = self._training.weights()
        elif "_weights" in state:
            self._weights = NetworkWeights.from_saved(state["_weights"])

    def _saved_state(self) -> dict[str, Any]:
        return (
            released_progress(self._training.saved()) if self._training else self._weights.saved()
        )

    @abstractmethod
    def _last_layer(self) -> Any:
        """The network that the parameters describe."""

    @property
    def layer_weights_(self) -> Mapping[str, np.ndarray]:
        """A copy of each named layer's weights, with a row for each of its inputs."""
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
            Rows with the columns of `fit`.
        name : str
            The layer's `name`.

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
        return Network(nodes, self._weights, crosses)

    def _settings(self, n_columns: int | None) -> Settings:
        return replace(
            super()._settings(n_columns),
            weight_decay=check_real("weight_decay", self.weight_decay, 0),
            cool_down=check_real("cool_down", self.cool_down, 0, 1),
        )

    def _learner(self, task: Task, graph: Graph) -> NetworkLearner:
        size = None
        if not is_auto(self.batch_size):
            size = check_int("batch_size, unless 'auto',", self.batch_size, 1, 2**31 - 1)
        compile_graph(self._last_layer(), graph)
        return NetworkLearner(graph, task.loss, size)

    def _new_learner(
        self, settings: Settings, task: Task, matrix: Matrix, seed: int
    ) -> NetworkLearner:
        layout, n_columns = training_fields(getattr(self, "fields", None), matrix), matrix.shape[1]
        generator = np.random.default_rng(seed)
        graph = Graph(settings, n_columns, matrix.names, layout, task.loss.n_outputs, generator)
        learner = self._learner(task, graph)
        learner.start(seed)
        return learner

    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> NetworkLearner:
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
        if self._training is None:
            learner.start_from(self._weights, draw_seed(self.random_state))
            return learner
        learner.resume(self._training, copy=new_data)
        if new_data:
            learner.forget_rows()
        return learner

    def _train_on_all(
        self,
        learner: NetworkLearner,
        settings: Settings,
        task: Task,
        batch: Batch,
        groups: np.ndarray | None,
    ) -> History:
        """A small table has no rows to spare, so cross-validation takes early stopping's place."""
        is_auto_stop = settings.early_stopping is None and settings.can_stop
        if not is_auto_stop or len(batch.rows) < MIN_TRIAL_ROWS:
            return super()._train_on_all(learner, settings, task, batch, groups)
        splits = trial_splits(batch, groups, task.n_classes, learner.state.seed)
        settings = trials.limit_passes(learner, settings, splits)
        shrinkage = trials.choose_shrinkage(learner, settings, splits)
        history = super()._train_on_all(learner, settings, task, batch, groups)
        learner.scale_output(shrinkage)
        return history

    def _keep_learner(self, learner: NetworkLearner) -> None:
        graph, settings, network = learner.graph, learner.settings, learner.network()
        fields = None if graph.layout is None else graph.layout.state()
        self._graph = {"nodes": graph.nodes, "named": graph.named, "fields": fields}
        self._weights, self._training = network.weights, learner.state
        alpha = settings.alpha
        if alpha is None:
            alpha = learner.auto_alpha(network, (learner.tables or list(learner.blocks))[0])
        self.alpha_ = alpha.copy() if isinstance(alpha, np.ndarray) else alpha
        self.learning_rate_ = settings.learning_rate or learner.auto_learning_rate(
            network, settings.optimizer
        )
        self.batch_size_ = learner.batch_size()

    def _shift_intercept(self, change: np.ndarray) -> None:
        if has_intercept(self._graph["nodes"]):
            self._weights.base[:] += change  # in place, as the optimizer's state shares it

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
