"""An export reads every number as a double, so it goes by the precision that `fit` saw."""

from dataclasses import replace

from skdisc._binning.given.given_edges import round_to_float32
from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.user_warnings import warn_user
from skdisc._table.dictionaries import round_categories


def description_as_fitted(encoder: Encoder) -> Description:
    """With given edges and categories rounded, as they are for the columns that were float32."""
    description, known = encoder._description(), encoder._float32_inputs
    narrow, warned = set(known or ()), False

    def as_fitted(block: blocks.Block) -> blocks.Block:
        nonlocal warned
        if known == () or (rounded := _rounded(block)) is None:
            return block
        if known is None:
            if not warned:
                _warn_of_unknown_precision(encoder)
            warned = True
            return block
        if isinstance(block, blocks.Buckets | blocks.Categories):
            return rounded if block.source.column in narrow else block
        if len(narrow) < len(block.columns):
            raise ValueError(
                f"The field {description.layout.name(min(narrow))!r} cannot be exported: it is "
                "float32, which rounds the edges, and other columns are not. Give all one type."
            )
        return rounded

    def field_block(field: int) -> blocks.Block | None:
        block = description.field_block(field)
        return None if block is None else as_fitted(block)

    return replace(
        description, field_block=field_block, blocks=tuple(map(as_fitted, description.blocks))
    )


def _rounded(block: blocks.Block) -> blocks.Block | None:
    """The block as float32 input meets it, or None if that makes no difference."""
    if isinstance(block, blocks.Buckets | blocks.BucketNumbers):
        edges = round_to_float32(block.edges)
        return replace(block, edges=edges) if (edges != block.edges).any() else None
    if isinstance(block, blocks.Categories) and block.rounds:
        values = round_categories(block.values)
        pairs = zip(values, block.values.tolist(), strict=True)
        if any(new != old and old == old for new, old in pairs):
            return replace(block, values=values)
    return None


def _warn_of_unknown_precision(encoder: Encoder) -> None:
    warn_user(
        f"This {type(encoder).__name__} has no record of which columns are float32, so the export "
        "treats them all as float64. A float32 value that equals one of the given numbers, such as "
        "0.1, would then be scored differently than by predict. Call the encoder's fit on a few "
        "rows before you export: it records the types, and the model stays valid."
    )
