"""The optimizers as kernels take them; updates.pxd has the updates."""

import math
from dataclasses import dataclass

from skdisc._training.losses import Loss

# Both in the order of updates.pxd.
OPTIMIZERS = ("adagrad", "ftrl", "adam", "sgd")
AVERAGE, WEIGHT, SQUARES, SHARE = range(4)
NETWORK_OPTIMIZERS = (*OPTIMIZERS, "adamw")  # which has Adam's slots, and a step of its own

MAX_GAIN = 2.0  # times the loss; lower is steadier on long rows, and slower on all
AVERAGED_PARTS = 6.0  # the average spans about the last sixth of the training so far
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
    max_gain: float = math.inf


@dataclass(frozen=True, slots=True)
class Merge:
    """What the rule of merging.pxd needs to know."""

    rule: Rule
    n_copies: int
    share: float  # of a pass, made by each copy
    learning_rate: float


def max_gain(loss: Loss) -> float:
    """At a kink the limit would cut the steeper side's steps most, and so move the optimum."""
    return math.inf if loss.has_kink else MAX_GAIN


def slot_count(optimizer: str, bounded: bool) -> int:
    return 4 + 2 * (optimizer in ("adam", "adamw")) + 2 * bounded


def make_rule(
    optimizer: str,
    learning_rate: float,
    loss: Loss | None,
    l1_ratio: float,
    positive: bool,
    epoch: int,
) -> Rule:
    """Without `loss`, scores and gradients are already in its units."""
    bounded = positive or l1_ratio > 0
    # SGD's step already grows with the gradient; the others divide that out.
    unit = 1.0 if optimizer == "sgd" or loss is None else loss.score_unit
    return Rule(
        code=OPTIMIZERS.index("adam" if optimizer == "adamw" else optimizer),
        n_slots=slot_count(optimizer, bounded),
        bounded=bounded,
        positive=positive,
        inverse_step=1 / learning_rate / unit,
        floor=(_SMALLEST_GRADIENT * (loss.gradient_unit if loss else 1.0)) ** 2,
        l1_ratio=l1_ratio,
        averaging=AVERAGED_PARTS / (epoch + 1),
        passes=epoch + 1,
    )
