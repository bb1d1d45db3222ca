"""A compiled network, node by node as forward.pxd runs it. Dense values are float32, by row."""

from typing import Any

import numpy as np

from skdisc._crosses.description import describe
from skdisc._networks import graph as kinds
from skdisc._networks.graph import Node
from skdisc._networks.network import Network
from skdisc._networks.state import Scaling
from skdisc._segments.segment_reduce import REDUCERS
from skdisc.export._onnx.bags import reduce_bags
from skdisc.export._onnx.encoders import encode
from skdisc.export._onnx.graph import Tensor, concatenate, upright
from skdisc.export._onnx.rows import Rows, check_slots, join

_ACTIVATIONS = {kinds.RELU: "Relu", kinds.TANH: "Tanh", kinds.SELU: "Selu"}


def network_scores(network: Network, rows: Rows) -> Tensor:
    """By row, as float64."""
    outputs: list[Any] = []
    for number, node in enumerate(network.nodes):
        a, b = (outputs[node[key]] if node[key] >= 0 else None for key in "ab")
        if node["kind"] < kinds.DENSIFY:
            outputs.append(_sparse(network, number, rows if a is None else a, b))
        else:
            rows.graph.will_hold(node["width"])
            outputs.append(_dense(network, number, a, b, rows))
    scores = outputs[-1].cast(np.float64) * network.weights.scale
    return scores + network.weights.base


def _sparse(network: Network, number: int, a: Rows, b: Any) -> Rows:
    node = network.nodes[number]
    match node["kind"]:
        case kinds.SELECT:
            runs = np.asarray(node["runs"])
            chosen, owners = a.within(runs[:, :2])
            return chosen.shifted(runs[owners, 2] - runs[owners, 0])
        case kinds.JOIN_SPARSE:
            return join([a, b.shifted(network.nodes[node["a"]]["width"])])
        case kinds.EXPAND:
            return encode(a, describe(network.crosses[number]))
        case kinds.SCALE if number in network.weights.scalings:
            return _scaled(a, network.weights.scalings[number])
    return a  # dropout is for training, and the lookup splits its own bags


def _scaled(rows: Rows, scaling: Scaling) -> Rows:
    """A centred column has an entry in every row, and so a slot of its own."""
    factors, centres = scaling.table.T
    centred = scaling.centred[factors[scaling.centred] != 0]
    others = np.where(factors != 0, factors, 1)
    others[centred] = 0
    parts = []
    needed = (np.diff(rows.spans)[:, 0] > 1) | (others[rows.spans[:, 0]] != 0)
    if needed.any():
        rest = rows.take(np.flatnonzero(needed))
        parts.append(rest.times(rows.graph.constant(others).take(rest.columns)))
    if len(centred):
        values = rows.numbers(centred.tolist()) - upright(centres[centred])
        parts.append(Rows.at(rows.graph, centred, values * upright(factors[centred])))
    return join(parts)


def _dense(network: Network, number: int, a: Any, b: Any, rows: Rows) -> Tensor:
    node, weights = network.nodes[number], network.weights.arrays.get(number, np.empty(0))
    width = node["width"]
    match node["kind"]:
        case kinds.BIAS:
            zeros = rows.graph.repeated([0], np.float32).transpose()
            return zeros + (weights if weights.size else np.zeros((1, width)))
        case kinds.DENSIFY:
            check_slots(width)
            return a.numbers(range(width)).cast(np.float32).transpose()
        case kinds.JOIN_DENSE:
            return concatenate([a, b], axis=1)
        case kinds.DROP_DENSE:
            return a
        case kinds.SPARSE_PRODUCT:
            return a.product(weights, np.float32) + b
        case kinds.DENSE_PRODUCT:
            return a @ weights + b
        case kinds.LOOKUP:
            bags = _bags(network.nodes[node["a"]], a)
            return reduce_bags(bags, weights, REDUCERS[node["reducer"]])
        case kinds.DOT:
            return (a * b).sum(1, keep=True)
        case kinds.PAIR_TABLE:
            entries = a.merged()
            vectors = entries.table_rows(weights)
            if entries.values:
                vectors = vectors * entries.values.cast(np.float32).with_axis(2)
            return _pairs(vectors)
        case kinds.PAIR_FIELDS:
            n_fields = network.nodes[node["a"]]["width"] // width
            return _pairs(a.reshape(-1, n_fields, width).transpose(1, 0, 2))
        case kinds.SUM_UNITS:
            return a.sum(1, keep=True) + b
        case kinds.SILU:
            return a * a.op("Sigmoid")
    return a.op(_ACTIVATIONS[node["kind"]])


def _pairs(vectors: Tensor) -> Tensor:
    """Each vector times the sum of those before it, which does not cancel as squares would."""
    return (vectors * vectors.op("CumSum", np.array(0), exclusive=1)).sum(0)


def _bags(source: Node, rows: Rows) -> list[Rows]:
    if source["kind"] != kinds.SPLIT:
        return [rows]
    check_slots(source["n_bags"])
    spans: list[list[tuple[int, int]]] = [[] for _ in range(source["n_bags"])]
    for start, stop, field, step in source["runs"].tolist():
        if step:
            for column in range(start, stop):
                spans[field + column - start].append((column, column + 1))
        else:
            spans[field].append((start, stop))
    return [rows.within(own or [(0, 0)])[0] for own in spans]
