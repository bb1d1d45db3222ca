"""The trial of all pairs of id fields at one penalty, which can help although none does alone."""

from itertools import combinations

from skdisc._additive.search.rounds import Search
from skdisc._additive.search.trials import Trial


def try_id_pairs(search: Search) -> None:
    model, tuning = search.model, search.tuning
    plain = {(f.own_view,) for f in search.views.fields if not f.n_bins and f.crossable}
    ids = [t for t in model.terms if t.views in plain and t.seen().sum() >= tuning.min_ids]
    ids = sorted(ids, key=lambda term: -term.effective_dof)[: tuning.max_id_fields]
    wanted = search.allowed(list(combinations(sorted(term.views[0] for term in ids), 2)))
    if not wanted:
        return
    rivals = list(model.terms)

    trial, best_share = Trial(search), 0.0
    pairs = [term for views in wanted if (term := search.add(views, tuning.id_penalties[0]))]
    for penalty in tuning.id_penalties:
        for term in pairs:
            term.penalty, term.learns_penalty = penalty, False
        model.settle(rivals + pairs, tuning.trial_sweeps)
        gain = trial.measure()
        if gain.share <= best_share:
            break
        best_share = gain.share
        if trial.accepted.share or (trial.is_clear(gain) and trial.is_clear(trial.own_gain())):
            trial.accept(gain)
    if trial.finish():
        for term in rivals:  # or the evidence would undo the balance that the trial found
            term.learns_penalty = False
