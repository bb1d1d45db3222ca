"""An export reads every number as a double, so it goes by the precision that `fit` saw."""

from dataclasses import replace

from skdisc._binning.given_edges import round_to_float32
from skdisc._core import blocks
from skdisc._core.description import Description
from skdisc._core.encoder import Encoder
from skdisc._table.batch_one_hot import round_categories


def description_as_fitted(encoder: Encoder) -> Description:
    """With given edges and categories rounded, as they are for the columns that were float32."""
    description, narrow = encoder._description(), set(encoder._float32_inputs)
    if not narrow:
        return description

    def rounded(block: blocks.Block) -> blocks.Block:
        if isinstance(block, blocks.Buckets) and block.source.column in narrow:
            return replace(block, edges=round_to_float32(block.edges))
        if isinstance(block, blocks.Categories) and block.rounds and block.source.column in narrow:
            return replace(block, values=round_categories(block.values))
        if isinstance(block, blocks.BucketNumbers):
            edges = round_to_float32(block.edges)
            if len(narrow) < len(block.columns) and (edges != block.edges).any():
                raise ValueError(
                    f"The field {description.layout.name(min(narrow))!r} cannot be exported: it is "
                    "float32, which rounds the edges, and other columns are not. Give all one type."
                )
            return replace(block, edges=edges)
        return block

    def field_block(field: int) -> blocks.Block | None:
        block = description.field_block(field)
        return None if block is None else rounded(block)

    return replace(
        description, field_block=field_block, blocks=tuple(map(rounded, description.blocks))
    )
