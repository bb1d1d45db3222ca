"""How much more a field tells about a new group than it does within a known one.

A humid day has more delays than its humid hours account for. The groups' effects take that part,
and new groups have none (Mundlak, 1978). So each field's effect is scaled to what suits all the
rows, as far as the groups show a difference (Hausman, 1978).
"""

import numpy as np

from skdisc._additive.rows.groups import GroupEffects

_MAX_FIELDS = 32  # the largest effects; the cost grows with their square
_MAX_CHANGE = 2.0  # of a factor; more would blow up an effect whose shape is mostly noise


def rescale_fields(
    groups: GroupEffects, effects: dict[int, np.ndarray], within: np.ndarray
) -> dict[int, float]:
    """Change the scores, which lack the groups' effects, and return each changed field's factor.

    `effects` are by a field's place, and then by position and output. `within` are the rows'
    gradients while the groups had their effects: what the penalties hold back is to stay so.
    """
    scores, fields = groups.scores, groups.views.fields
    plain = [place for place in effects if fields[place].entries.starts is None]
    sizes = {place: np.ptp(effects[place], axis=0).max() for place in plain}
    places = sorted(filter(sizes.__getitem__, plain), key=lambda at: -sizes[at])[:_MAX_FIELDS]
    if all(map(groups.is_shared, places)):
        return {}

    def column(place: int, output: int) -> np.ndarray:
        return np.append(effects[place][:, output], 0)[fields[place].entries.positions]

    hessian, pulls = np.zeros((len(places),) * 2), np.zeros((len(groups.weights), len(places)))
    held_back = np.zeros(len(places))
    for output, curvatures in enumerate(scores.curvatures().T):
        values = np.array([column(place, output) for place in places], np.float32)
        values /= scores.loss.score_unit
        values -= (values @ curvatures / (curvatures.sum() + 1e-30))[:, None]
        hessian += (values * curvatures) @ values.T
        pulls -= groups.by_group((values * scores.quadratic.gradients[:, output]).T)
        held_back -= values @ within[:, output]
    # Each group's pull is one observation of the difference.
    pulls -= held_back / len(pulls)
    total = pulls.sum(axis=0)
    chi_square = np.linalg.lstsq(pulls, np.ones(len(pulls)), rcond=1e-6)[0] @ total
    if chi_square <= len(places) + 2:
        return {}
    changes = np.linalg.lstsq(hessian, total, rcond=1e-6)[0]
    changes *= scores.relaxation * (1 - (len(places) + 2) / chi_square)
    changes = changes.clip(-1, _MAX_CHANGE)
    for place, change in zip(places, changes, strict=True):
        for output in range(scores.n_outputs):
            scores.scores[:, output] += change * column(place, output)
    return dict(zip(places, (1 + changes).tolist(), strict=True))
