"""The first crosses: pairs, best first, from candidates that owe nothing to chance."""

import heapq

from skdisc._additive.rows.fields import TermViews
from skdisc._additive.rows.sample import RowSample
from skdisc._additive.search.rounds import Search


def add_pairs(search: Search) -> None:
    """One screen of all the pairs gives a short list, which each round weighs closely."""
    tuning = search.tuning
    search.promising = search.screen(2)
    short_list = search.promising[: tuning.close_pairs]
    while short_list and search.terms_left > 0:
        n_terms = len(search.model.terms)
        short_list = _add_best(search, short_list, search.fresh_sample(tuning.pair_variance))
        if len(search.model.terms) == n_terms:
            break
        search.model.sweep()
        search.show()


def _add_best(search: Search, pairs: list[TermViews], sample: RowSample) -> list[TermViews]:
    """Returns those left with any evidence. Gains mostly fall as terms come in (Minoux, 1978)."""

    def loss_of(pair: TermViews) -> float:
        smooth = search.surface_for(pair, sample, n_scales=1)
        return -max(sample.gains([pair])[0, 0], smooth.gain if smooth else 0.0)

    queue = sorted((loss_of(pair), 0, pair) for pair in pairs)
    n_added, refused = 0, []
    while queue and n_added < search.tuning.pairs_per_round and search.terms_left > 0:
        loss, weighed_at, pair = heapq.heappop(queue)
        if -loss < search.tuning.min_cross_gain:
            return refused
        if weighed_at < n_added:
            heapq.heappush(queue, (loss_of(pair), n_added, pair))
        elif search.add_pair(pair, sample):
            n_added += 1
        else:
            refused.append(pair)
    return refused + [pair for loss, _, pair in queue if -loss > search.tuning.min_cross_gain]
