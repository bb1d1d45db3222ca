"""The stages of a search, in their order."""

from skdisc._additive.search.id_pairs import try_id_pairs
from skdisc._additive.search.pairs import add_pairs
from skdisc._additive.search.rounds import Search
from skdisc._additive.search.trials import drop_harmful_crosses
from skdisc._additive.search.weak_terms import try_weak_terms


def run_search(search: Search) -> None:
    """Rounds by the evidence, and then trials on held-out rows of what it is known to underrate.

    Unless the rows come with validation rows, some are held out, and the last rounds fit them too.
    """
    model, rows, tuning = search.model, search.rows, search.tuning
    has_validation = rows.holdout is not None
    search.fit_fields()
    if search.limits.crosses:
        search.add_listed_crosses()
    elif search.can_cross:
        add_pairs(search)
    if search.can_cross and not has_validation:
        rows.hold_out(search.rng)
        for _ in range(tuning.rejoining_sweeps):
            model.sweep()
    search.run(tuning.max_rounds)
    if search.can_cross and rows.holdout is not None:
        if has_validation:
            drop_harmful_crosses(search)
        model.converge()
        if rows.can_judge():
            try_id_pairs(search)
            try_weak_terms(search)
        if not has_validation:
            rows.rejoin()
            for _ in range(tuning.rejoining_sweeps):
                model.sweep()
            search.run(tuning.last_rounds, screens=False)
    model.converge()
