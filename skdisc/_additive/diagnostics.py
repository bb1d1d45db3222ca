"""What an additive fit tells its user about a result that is, or may be, wrong."""

from collections.abc import Mapping

from skdisc._additive.rows.training_rows import TrainingRows
from skdisc._additive.terms.model import AdditiveModel
from skdisc._core.layout import Layout
from skdisc._core.user_warnings import warn_user

_WORSE_THAN_CONSTANT = 1.05
_CLEAR_TREND = 3.0  # standard errors, which chance gives to one field in 700


def check_beats_constant(rows: TrainingRows) -> None:
    if not (ratio := rows.loss_over_constant()) <= _WORSE_THAN_CONSTANT:
        raise ValueError(
            f"The fit ended worse than a constant: its training loss is {ratio:.3g} times that of "
            "one. Look for extreme values in X, y, sample_weight and offset."
        )


def warn_of_reversed_fields(model: AdditiveModel, layout: Layout, signs: Mapping[int, int]) -> None:
    """With the labels "bad" and "good", the score is that of "good", which is easy to miss."""
    assert model.numeric is not None
    advice = "Check the sign."
    if not model.rows.loss.has_dispersion:
        advice += " A classifier's score is that of classes_[1], the label that sorts last."
    for place, trend in model.numeric.trends().items():
        number = model.rows.views.fields[place].number
        if trend < -_CLEAR_TREND and number in signs:
            allowed, found = ("rise", "fall")[:: signs[number]]
            warn_user(
                f"monotonic_cst lets the score only {allowed} with {layout.name(number)!r}, but on "
                f"the whole the data clearly has it {found}, so the effect is flat over much or "
                f"all of the field's range. {advice}"
            )
