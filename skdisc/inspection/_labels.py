"""Names for the model's columns. A hashed one is named after what some rows put into it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skdisc._binning.hash_limit_bits import HashLimitBits
from skdisc._binning.percentile import PercentileDiscretizer
from skdisc._core.encoder import Labeller
from skdisc._core.matrix import read_csr
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._crosses.cross_tables import EXACT
from skdisc._crosses.expander import SparseKernelExpander, _expand
from skdisc._table.categories import category_labels
from skdisc._table.table_encoder import TableEncoder, _plan_of
from skdisc.inspection._chain import Chain, as_rows, probe_rows

_MOST_NAMES = 3  # for one column
_FLOAT = np.dtype(np.float64)
_MOST_BITS = 62

# Things that were hashed: the column of each, how often it came, and a way to name some of them.
_Arrivals = tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], Any]]


def output_labeller(chain: Chain) -> Labeller:
    labeller = chain.input_labeller()
    for number, step in enumerate(chain.encoders):
        labeller = _step_labeller(step, chain.stages[number] if chain.stages else None, labeller)
    return labeller


def _step_labeller(step: Any, X: Any, input_labels: Labeller) -> Labeller:
    arrivals: list[_Arrivals] = []
    if X is not None and isinstance(step, TableEncoder):
        arrivals = [*_hashed_values(step, X, input_labels)]
    elif X is not None and isinstance(step, SparseKernelExpander):
        arrivals = [*_hashed_combinations(step, X, input_labels)]
    elif X is not None and isinstance(step, HashLimitBits | PercentileDiscretizer):
        arrivals = [*_folded_columns(step, X, input_labels)]

    def labels(columns: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(columns, return_inverse=True)
        names = np.asarray(step._labels(distinct, input_labels), dtype=object)
        for arrived in arrivals:
            _rename(names, distinct, *arrived)
        return names[inverse]

    return labels


def _rename(
    names: np.ndarray, columns: np.ndarray, reached: np.ndarray, counts: np.ndarray, name: Any
) -> None:
    """Such as `id=7 | id=3 | id=9 | 2 more`, the most frequent first."""
    things = np.flatnonzero(np.isin(reached, columns))
    if not len(things):
        return
    things = things[np.lexsort([-counts[things], reached[things]])]
    places = np.searchsorted(columns, reached[things])
    ranks = np.arange(len(things)) - np.searchsorted(places, places)
    shown = ranks < _MOST_NAMES
    texts = np.array(name(things[shown]), dtype=object)
    for rank in range(_MOST_NAMES):
        at, added = places[ranks == rank], texts[ranks[shown] == rank]
        names[at] = names[at] + " | " + added if rank else added
    crowded, n_more = np.unique(places[~shown], return_counts=True)
    names[crowded] += np.array([f" | {n} more" for n in n_more.tolist()], dtype=object)


def _hashed_values(encoder: TableEncoder, X: Any, input_labels: Labeller) -> Iterator[_Arrivals]:
    fields, layout = encoder._field_states, encoder._output_layout()
    hashed = [number for number, field in enumerate(fields) if field["method"] == "hashed"]
    if not hashed:
        return
    table, plan = encoder._read_like_fit(X, layout), _plan_of(fields, layout)
    for number in hashed:
        cells = table.column(number).cells
        values = np.fromiter(cells.to_list(), object, len(cells))
        first_seen: dict[Any, int] = {}
        firsts = [first_seen.setdefault(value, i) for i, value in enumerate(values)]
        items, counts = np.unique(np.array(firsts, np.int64), return_counts=True)
        positions = plan.positions(number, cells, 1)[items].astype(np.int64)
        reached = np.where(positions < 0, -1, layout.spans(number)[0, 0] + positions)

        def name(things: np.ndarray, number: int = number, values: Any = values[items]) -> Any:
            return category_labels(input_labels(np.array([number]))[0], values, things)

        yield reached, counts, name


def _folded_columns(step: Any, X: Any, input_labels: Labeller) -> Iterator[_Arrivals]:
    bin_map = step._map()
    if isinstance(step, PercentileDiscretizer) and step.out_bits is None:
        return
    rows = as_rows(X)
    inputs, counts = np.unique(rows.indices.astype(np.int64), return_counts=True)
    probes = read_csr(probe_rows(inputs[:, None], rows.shape[1]), step.n_jobs)[0]
    output = bin_map.apply(probes, _FLOAT, step.n_jobs)
    columns = output.indices[: output.nnz]
    passed = columns >= bin_map.n_binned
    reached = np.full(len(inputs), -1)
    reached[np.repeat(np.arange(len(inputs)), np.diff(output.indptr))[passed]] = columns[passed]
    yield reached, counts, lambda things: input_labels(inputs[things])


def _hashed_combinations(
    expander: SparseKernelExpander, X: Any, input_labels: Labeller
) -> Iterator[_Arrivals]:
    """The same crosses with room for every combination say which ones the rows hold."""
    crosses, n_jobs = expander._cross_layout(), expander.n_jobs
    xor, hashed = crosses.combine == "xor", crosses.tables.crosses[:, 2] != EXACT
    if not (xor or hashed.any()):
        return
    roomy = CrossLayout(crosses.fields, crosses.crosses, _MOST_BITS, "mix", False)
    csr = read_csr(X, n_jobs)[0]
    expanded = _expand(roomy, csr, _FLOAT, n_jobs)
    held, counts = np.unique(expanded.indices[: expanded.nnz].astype(np.int64), return_counts=True)
    cross, sources = roomy.locate(held)[0], roomy.sources(held)
    wanted = (sources[:, 0] >= 0) & (xor or hashed[cross])
    cross, sources, counts = cross[wanted], sources[wanted], counts[wanted]
    if xor and crosses.keep_inputs:
        inputs, input_counts = np.unique(csr.indices, return_counts=True)
        alone = np.full((len(inputs), sources.shape[1]), -1)
        alone[:, 0] = inputs
        sources, counts = np.vstack([alone, sources]), np.r_[input_counts, counts]

    def name(things: np.ndarray) -> Any:
        used = np.unique(sources[things])
        used = used[used >= 0]
        names = dict(zip(used.tolist(), map(str, input_labels(used)), strict=True))
        return [" ^ ".join(names[c] for c in row if c >= 0) for row in sources[things].tolist()]

    if xor:
        yield np.bitwise_xor.reduce(sources.clip(0), axis=1), counts, name
    else:
        yield _hashed_columns(crosses, cross, sources, n_jobs), counts, name


def _hashed_columns(
    crosses: CrossLayout, cross: np.ndarray, sources: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """The column that each row of `sources` gets in its cross; -1 if it cannot be told."""
    # A field crossed with itself gives several entries. Unlike values single out the right one.
    order = sources.shape[1]
    marks = 1 + 1 / (np.arange(order) + np.pi)
    first = (sources[:, :, None] == sources[:, None, :]).argmax(axis=2)
    products = np.where(sources >= 0, marks[first], 1).prod(axis=1)
    distinct = np.where(first == np.arange(order), sources, -1)
    probes = read_csr(probe_rows(distinct, crosses.fields.n_columns, marks), n_jobs)[0]
    output = _expand(crosses, probes, _FLOAT, n_jobs)
    rows = np.repeat(np.arange(len(sources)), np.diff(output.indptr))
    columns, values = output.indices[: output.nnz], output.data[: output.nnz]
    right = (crosses.locate(columns)[0] == cross[rows]) & np.isclose(values, products[rows], 1e-12)
    reached = np.full(len(sources), -1)
    reached[rows[right]] = columns[right]
    return reached
