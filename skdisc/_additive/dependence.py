"""Marks the training rows that are not independent, while their encoding is still fine."""

from dataclasses import replace

import numpy as np

from skdisc._additive.rows.clusters import find_clusters
from skdisc._additive.rows.copies import copy_numbers
from skdisc._additive.task import Examples
from skdisc._core.layout import Layout


def with_dependence(examples: Examples, layout: Layout) -> tuple[Examples, tuple[int, ...]]:
    """With their copies, and with any clusters for groups. Also the fields that name those."""
    examples = replace(examples, copies=(copies := copy_numbers(examples)))
    if examples.groups is not None:
        return examples, ()
    originals = examples
    if copies is not None:
        originals = examples.take(np.unique(copies, return_index=True)[1])
    if (clusters := find_clusters(layout, originals.entries)) is None:
        return examples, ()
    groups = clusters.numbers if copies is None else clusters.numbers[copies]
    return replace(examples, groups=groups), clusters.fields
