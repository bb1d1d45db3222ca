"""Running statistics of the sparse rows that reach a node's weights."""

from collections.abc import Iterator

import numpy as np

from skdisc._core.memory import aligned_array
from skdisc._networks.graph import DROP_SPARSE, SCALE, SELECT, SPLIT
from skdisc._networks.network import Network
from skdisc._training import column_moments
from skdisc._training.batches import Batch, make_batch
from skdisc._training.columns import Selection, scales_and_centres, seen_chunks, touched_columns

UNSEEN, YOUNG, SETTLED = range(3)

_SETTLING_VALUES = 100  # after which a column's scale is fixed, as the weights depend on it
_PART_ROWS = 2048


def touched_inputs(network: Network, number: int, batch: Batch) -> Selection:
    """The rows of a node's weights that a batch can change, or all where listing costs more."""
    source = network.nodes[number]["a"]
    if 32 * batch.X.nnz >= network.nodes[source]["width"]:
        return slice(None)
    columns = [network.state.get(f"{source}/centred", np.empty(0, np.int64))]
    for part in _inputs(network, number, batch):
        touched = touched_columns(part)
        columns.append(part.X.indices if isinstance(touched, slice) else touched)
    return np.unique(np.concatenate(columns))


def observe_inputs(network: Network, number: int, batch: Batch, touched: Selection) -> np.ndarray:
    """Count and scale a node's input columns. Returns those that are seen for the first time."""
    state, source = network.state, network.nodes[number]["a"]
    scales = network.nodes[source]["kind"] == SCALE
    key = f"{number}/moments"
    known = state[key][touched, 0].sum()
    for part in _inputs(network, number, batch):
        if scales and not part.X.binary and state[f"{source}/scaling"] is None:
            counts = state[key][:, 0]
            counted = np.flatnonzero(counts)
            state[key] = aligned_array((len(counts), 4), np.float64, zeroed=True)
            state[key][counted, 0], state[key][counted, 1] = counts[counted], 1
            state[f"{source}/scaling"] = aligned_array((len(counts), 2), np.float64, zeroed=True)
        column_moments.accumulate(part, state[key])
    moments, seen, scaling = state[key], state[f"{number}/seen"], network.scaling(number)
    state[f"{number}/entries"] += float(moments[touched, 0].sum() - known)

    new, centred = [np.empty(0, np.int64)], [state.get(f"{source}/centred", np.empty(0, np.int64))]
    for columns in seen_chunks(moments, touched):
        new.append(columns[seen[columns] == UNSEEN])
        young = columns[seen[columns] != SETTLED]
        seen[young] = np.where(moments[young, 0] < _SETTLING_VALUES, YOUNG, SETTLED)
        if scaling is not None:
            sizes, centres = scales_and_centres(
                moments, young, state["targets"]["rows"], network.nodes[source]["centring"]
            )
            scaling[young, 0], scaling[young, 1] = 1 / sizes, centres
            centred.append(young[centres != 0])
    if scaling is not None:
        columns = np.unique(np.concatenate(centred))
        state[f"{source}/centred"] = columns[scaling[columns, 1] != 0]
    return np.concatenate(new)


def _inputs(network: Network, number: int, batch: Batch) -> Iterator[Batch]:
    """The node's unscaled input, a few rows at a time."""
    nodes, source = network.nodes, network.nodes[number]["a"]
    while nodes[source]["kind"] in (SCALE, SPLIT, DROP_SPARSE):
        source = nodes[source]["a"]
    if nodes[source]["kind"] == SELECT and nodes[source]["width"] == batch.X.shape[1]:
        yield from batch.parts()
        return
    for part in batch.parts(_PART_ROWS):
        X = network.sparse_output(part.X, part.rows, source)
        yield make_batch(X, np.zeros(X.shape[0]), None, None)
