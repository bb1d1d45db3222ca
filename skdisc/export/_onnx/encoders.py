"""An encoder's output in a graph, from its description alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc.export._fields import refusal
from skdisc.export._onnx.bags import reduce_bags
from skdisc.export._onnx.crosses import crosses, terms, xor_crosses
from skdisc.export._onnx.fields import FieldInputs, field_rows, passed_edges
from skdisc.export._onnx.hashing import mix64
from skdisc.export._onnx.inputs import Inputs, check_field, named_blocks
from skdisc.export._onnx.rows import Rows, join
from skdisc.export._onnx.staircases import climb
from skdisc.export._precision import description_as_fitted

_MAX_FIELDS = 2**22  # each is asked for its block


def transform(source: FieldInputs, encoder: Encoder) -> Rows:
    """With its values rounded as the encoder's dtype rounds them."""
    rows = encode(source, description_as_fitted(encoder))
    dtype = np.dtype(getattr(encoder, "dtype", None) or np.float64)
    if dtype.kind == "b":
        rows = rows.merged()
    if dtype != np.float64 and rows.values:
        held = rows.values.cast(dtype).cast(np.float64)
        if dtype.kind != "f":
            message = f"{type(encoder).__name__} gives a value that its dtype {dtype} cannot hold"
            rows.graph.fail_if(~held.equals(rows.values), message)
        rows = replace(rows, values=held)
    return replace(rows, float32=rows.float32 or dtype == np.float32)


def encode(source: FieldInputs, description: Description) -> Rows:
    layout = description.layout
    if layout.n_fields > _MAX_FIELDS:
        reason = f"it is one of {layout.n_fields:,} fields"
        raise refusal(layout.name(0), reason, "Give the step before it fewer columns.")
    named = named_blocks(description)
    sourced = [(name, block) for name, block in named if hasattr(block, "source")]
    for name, block in sourced:
        check_field(name, block)
    parts = list(field_rows(source, sourced))
    if others := [*(b for _, b in named if not hasattr(b, "source")), *description.blocks]:
        parts += _of_whole_rows(source, others, description)
        if isinstance(others[0], blocks.BucketNumbers | blocks.Embedded):  # these give arrays
            return join(parts)
    return replace(join(parts or [Rows.empty(source.graph)]), dense=False, float32=False)


def as_rows(source: FieldInputs) -> Rows:
    if not isinstance(source, Inputs):
        return source
    columns = range(len(source.names))
    return Rows.at(source.graph, columns, source.numbers(columns), dense=True)


def _of_whole_rows(
    source: FieldInputs, listed: list[Any], description: Description
) -> Iterator[Rows]:
    rows, inputs = as_rows(source), description.inputs
    for block in listed:
        match block:
            case blocks.Copied():
                yield _copied(rows, block)
            case blocks.Folded():
                yield _folded(rows, block)
            case blocks.BucketNumbers():
                yield _bucket_numbers(rows, block, description.layout.name(0))
            case blocks.Embedded():
                yield _embedded(rows, block)
            case blocks.XorCrosses() if inputs is not None:
                yield from xor_crosses(rows, inputs, block)
            case _:
                assert inputs is not None and isinstance(block, blocks.Cross | blocks.Term)
    if inputs is not None:
        if crossed := [block for block in listed if isinstance(block, blocks.Cross)]:
            yield from crosses(rows, inputs, crossed)
        yield from terms(rows, inputs, [b for b in listed if isinstance(b, blocks.Term)])


def _without(rows: Rows, skipped: np.ndarray, cuts: Any = ()) -> Rows:
    """All but the `skipped` columns, with no slot across any of the `cuts`."""
    bounds = np.unique(np.r_[0, skipped, skipped + 1, np.array(cuts, np.int64), 2**63 - 1])
    ranges = np.column_stack([bounds[:-1], bounds[1:]])
    return rows.within(ranges[~np.isin(bounds[:-1], skipped)])[0]


def _copied(rows: Rows, block: blocks.Copied) -> Rows:
    if len(block.skipped) == len(block.columns):
        return Rows.empty(rows.graph)
    kept = _without(rows, block.skipped, () if block.starts is None else block.starts)
    return kept.times(block.scales_of(kept.spans[:, 0])).shifted(block.columns.start)


def _folded(rows: Rows, block: blocks.Folded) -> Rows:
    kept, start, width = _without(rows, block.skipped), block.columns.start, len(block.columns)

    def fold(columns: Any) -> Any:
        return (mix64(columns) if block.mix else columns) % width + start

    # A slot of one column stays one, which spares the next steps from looking for it elsewhere.
    first = fold(kept.spans[:, :1].astype(np.uint64)).astype(np.int64)
    spans = np.where(np.diff(kept.spans) == 1, first + np.arange(2), [start, start + width])
    return Rows(fold(kept.columns.cast(np.uint64)).cast(np.int64), kept.values, spans)


def _bucket_numbers(rows: Rows, block: blocks.BucketNumbers, name: str) -> Rows:
    if not rows.dense:
        reason = "the buckets of a sparse matrix depend on which zeros it stores"
        raise refusal(name, reason, "Use BucketOneHotEncoder or PercentileDiscretizer there.")
    goes_up = np.full(len(block.edges), block.closed == "left")
    stairs = passed_edges(block.edges, goes_up, len(block.edges) + 1, rows)
    numbers = climb(rows.numbers(block.columns), [stairs] * len(block.columns))
    return Rows.at(rows.graph, block.columns, numbers.cast(np.float64), dense=True)


def _embedded(rows: Rows, block: blocks.Embedded) -> Rows:
    values = reduce_bags([rows], block.table, block.reducer).cast(np.float64).transpose()
    embedded = Rows.at(rows.graph, block.columns, values, dense=True)
    return replace(embedded, float32=block.table.dtype == np.float32)
