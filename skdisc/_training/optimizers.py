"""The optimizers as kernels take them; _training/updates.pxd has the updates."""

from dataclasses import dataclass

from skdisc._training.losses import Loss

# Both in the order of _training/updates.pxd.
OPTIMIZERS = ("adagrad", "ftrl", "adam", "sgd")
AVERAGE, WEIGHT, SQUARES, SHARE = range(4)

_AVERAGED_PARTS = 6.0  # the average spans about the last sixth of the training so far
_SMALLEST_GRADIENT = 0.25  # in the loss's units


@dataclass(frozen=True, slots=True)
class Rule:
    """The fields of the kernels' struct of the same name."""

    code: int
    n_slots: int
    bounded: bool
    positive: bool
    inverse_step: float
    floor: float
    l1_ratio: float
    averaging: float
    passes: float


def slot_count(optimizer: str, bounded: bool) -> int:
    return 4 + 2 * (optimizer == "adam") + 2 * bounded


def make_rule(
    optimizer: str, learning_rate: float, loss: Loss, l1_ratio: float, positive: bool, epoch: int
) -> Rule:
    bounded = positive or l1_ratio > 0
    # SGD's step already grows with the gradient; the others divide that out.
    unit = 1.0 if optimizer == "sgd" else loss.score_unit
    return Rule(
        code=OPTIMIZERS.index(optimizer),
        n_slots=slot_count(optimizer, bounded),
        bounded=bounded,
        positive=positive,
        inverse_step=1 / learning_rate / unit,
        floor=(_SMALLEST_GRADIENT * loss.gradient_unit) ** 2,
        l1_ratio=l1_ratio,
        averaging=_AVERAGED_PARTS / (epoch + 1),
        passes=epoch + 1,
    )
