"""Read a fitted additive or linear model, or its pipeline: its weights, and each field's effect."""

from skdisc._core.public import publish as _publish
from skdisc.inspection._effect_display import FieldEffectDisplay
from skdisc.inspection._explain import explain
from skdisc.inspection._importance_display import FieldImportanceDisplay
from skdisc.inspection._weights import weights

__all__ = ["FieldEffectDisplay", "FieldImportanceDisplay", "explain", "weights"]

_publish(__name__)
