"""Names for the model's columns. A hashed one is named after what some rows put into it."""

from typing import Any

import numpy as np

from skdisc._core.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.labels import HashedContents, Labeller, output_labels
from skdisc.inspection._chain import Chain

_MOST_NAMES = 3  # for one column


def output_labeller(chain: Chain) -> Labeller:
    return _labeller_after(chain, len(chain.encoders))


def source_labeller(chain: Chain) -> Labeller:
    """Names the columns that the crossers are given."""
    return _labeller_after(chain, len(chain.encoders) - len(chain.crossers))


def _labeller_after(chain: Chain, n_steps: int) -> Labeller:
    labeller = chain.input_labeller()
    for number, step in enumerate(chain.encoders[:n_steps]):
        X = chain.stages[number] if chain.stages else None
        labeller = _step_labeller(step, chain.descriptions[number], X, labeller)
    return labeller


def _step_labeller(step: Encoder, description: Description, X: Any, inputs: Labeller) -> Labeller:
    hashed = [] if X is None else [*step._hashed_contents(X, inputs)]

    def labels(columns: np.ndarray, omit: str | None = None) -> np.ndarray:
        distinct, inverse = np.unique(columns, return_inverse=True)
        names = output_labels(description, distinct, inputs, omit)
        for contents in hashed:
            _rename(names, distinct, contents, omit)
        return names[inverse]

    return labels


def _rename(
    names: np.ndarray, columns: np.ndarray, contents: HashedContents, omit: str | None
) -> None:
    """Such as `id=7 | id=3 | id=9 | 2 more`, the most frequent first."""
    reached, counts = contents.columns, contents.counts
    things = np.flatnonzero(np.isin(reached, columns))
    if not len(things):
        return
    things = things[np.lexsort([-counts[things], reached[things]])]
    places = np.searchsorted(columns, reached[things])
    ranks = np.arange(len(things)) - np.searchsorted(places, places)
    shown = ranks < _MOST_NAMES
    texts = contents.labels(things[shown], omit)
    for rank in range(_MOST_NAMES):
        at, added = places[ranks == rank], texts[ranks[shown] == rank]
        names[at] = names[at] + " | " + added if rank else added
    crowded, n_more = np.unique(places[~shown], return_counts=True)
    names[crowded] += np.array([f" | {n} more" for n in n_more.tolist()], dtype=object)
