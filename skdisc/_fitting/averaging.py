"""Merging the copies of a model that the workers trained side by side.

The rule is that of hogwild's threads (`merge` in linear_train.pyx), applied to the copies' sum so
that they can be added up in a tree. The steps of a weight that was seldom visited add up. One that
was visited often has gone most of the way in every copy, so its steps are averaged. With L1
or `positive`, all steps are.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdisc._linear.learner import LinearLearner
from skdisc._training.losses import Loss
from skdisc._training.optimizers import AVERAGE, SHARE, SQUARES, WEIGHT, make_rule

Weights = dict[str, np.ndarray]

# Times the mean step of the copies that visited a weight. A row's weights together may go all the
# way in each copy, though none does alone; from 2, the merged error would then grow.
_LONGEST_STEP = 1.5


def weights_of(learner: Any) -> Weights:
    """The arrays that training changes: the weights and the optimizer's state."""
    return {
        key: array
        for key, array in learner.state.items()
        if key == "intercept" or key.endswith("slots")
    }


def merge_copies(learner: Any, sums: Weights, n_copies: int, share: float, epoch: int) -> None:
    """Move the learner on from where the copies began. Each made `share` of a pass."""
    averaging = make_rule("adagrad", 1.0, Loss(learner.loss.name), 0.0, False, epoch).averaging
    merger = _Merger(n_copies, share, epoch + 1, averaging)
    if isinstance(learner, LinearLearner):
        _merge_linear(learner, sums, merger)
    else:
        _merge_network(learner, sums, merger)


@dataclass(frozen=True, slots=True)
class _Merger:
    n_copies: int
    share: float
    passes: int
    averaging: float

    def step_factors(self, visit: np.ndarray, optimizer: str, rate: float) -> np.ndarray:
        """From 1 / n_copies to 1. `visit` is the share of a pass between a weight's visits."""
        halfway = visit  # the share of a pass in which a weight gets about halfway
        if optimizer != "sgd":
            halfway = np.sqrt(self.passes * visit) / rate / (16 if optimizer == "adam" else 2)
        factors = (self.share + halfway) / (self.n_copies * self.share + halfway)
        visitors = -self.n_copies * np.expm1(-self.share / np.maximum(visit, 1e-30))
        return np.minimum(factors, _LONGEST_STEP / np.maximum(visitors, 1))

    def merge(
        self,
        slots: list[np.ndarray],
        sums: list[np.ndarray],
        step_factors: Any,
        optimizer: str,
        bounded: bool,
        positive: bool,
    ) -> None:
        """In place, on an array per slot. There is none for SHARE, which never changes."""
        factors = {
            AVERAGE: 1 / (1 + (self.n_copies - 1) * min(1.0, self.share * self.averaging)),
            WEIGHT: step_factors,
        }
        if optimizer == "adam":  # its squares and momentum are means, not sums
            factors[SQUARES] = factors[SQUARES + 1] = 1 / self.n_copies
        if bounded:  # a weight may jump to zero in every copy, and such jumps must not add up
            factors = dict.fromkeys(range(len(slots)), 1 / self.n_copies)
        for number, (slot, total) in enumerate(zip(slots, sums, strict=True)):
            slot += (total - self.n_copies * slot) * factors.get(number, 1.0)
            slot[total == 0] = 0  # a zero that all copies agree on stays exact
            if positive and number in (AVERAGE, WEIGHT):  # against rounding
                np.maximum(slot, 0, out=slot)
        if bounded:  # the average catches up on the other copies' rows
            lag = (self.n_copies - 1) * self.share * self.averaging
            slots[AVERAGE] -= math.expm1(-lag) * (slots[WEIGHT] - slots[AVERAGE])


def _merge_linear(learner: LinearLearner, sums: Weights, merger: _Merger) -> None:
    optimizer = learner.settings.optimizer
    numbers = [number for number in range(learner.n_slots) if number != SHARE]
    for key, total in sums.items():
        slots = learner.state[key]
        merger.merge(
            [slots[..., number] for number in numbers],
            [total[..., number] for number in numbers],
            merger.step_factors(slots[..., SHARE], optimizer, learner.learning_rate),
            optimizer,
            learner.positive or learner.settings.l1_ratio > 0,
            learner.positive and key == "slots",
        )


def _merge_network(learner: Any, sums: Weights, merger: _Merger) -> None:
    for number, block in learner.blocks.items():
        slots, total = learner.state[f"{number}/slots"], sums[f"{number}/slots"]
        factors: Any = 1 / merger.n_copies  # every batch visits a dense layer
        if number in learner.tables:
            slots, total = slots.transpose(1, 0, 2), total.transpose(1, 0, 2)
            visit = 1 / np.maximum(learner.state[f"{number}/moments"][:, :1], 1)
            rate = block.learning_rate or learner.auto_learning_rate(block.optimizer)
            factors = merger.step_factors(visit, block.optimizer, rate)
        merger.merge(
            list(slots), list(total), factors, block.optimizer, block.bounded, block.positive
        )
