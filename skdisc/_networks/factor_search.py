"""The search behind a factorisation machine's "auto" penalties: trial fits, on held-out rows.

No rule suits all data. Strong pairs with little noise want a penalty many times lower than the
rule's, and data without pairs wants one that silences the vectors.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skdisc._networks.learner import NetworkLearner
from skdisc._networks.trials import held_out_curve
from skdisc._training.folds import Splits, counting_fits
from skdisc._training.settings import Settings

# Between neighbouring candidates. The vectors' useful range is often only fourfold.
_RATIOS = {"pairs_factor": 2.0, "alpha_factor": 4.0}
_MAX_FACTOR = 64  # of a factor and its inverse
_MAX_PASSES = 20  # fewer would favour weak penalties, under which the vectors grow sooner
_MIN_GAIN = 1e-3  # relative, of a pass and of a step; less would chase noise


def search_factors(
    new_learner: Callable[[Settings], NetworkLearner],
    settings: Settings,
    names: list[str],
    splits: Splits,
) -> Settings:
    """Walk each of the named factors from 1, for as long as the held-out loss falls."""
    n_held = sum(held.effective_rows() for _, held in splits())
    margin = 1 - _MIN_GAIN - 1 / max(n_held, 1)  # few rows say little

    def trial(factors: dict[str, Any]) -> float:
        max_iter = min(settings.max_iter, _MAX_PASSES)
        brief = replace(settings, max_iter=max_iter, tol=_MIN_GAIN, n_iter_no_change=2, **factors)
        after_fit()
        return float(held_out_curve(new_learner, brief, splits).min())

    best: dict[str, Any] = dict.fromkeys(names, 1.0)
    with counting_fits(settings.verbose) as after_fit:
        lowest = trial(best)
        for name in names:
            for ratio in (_RATIOS[name], 1 / _RATIOS[name]):
                while 1 / _MAX_FACTOR < best[name] < _MAX_FACTOR:
                    factors = best | {name: best[name] * ratio}
                    if not (loss := trial(factors)) < margin * lowest:
                        break
                    best, lowest = factors, loss
                if best[name] != 1:
                    break
    return replace(settings, **best)
