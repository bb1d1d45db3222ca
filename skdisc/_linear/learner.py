"""A linear model in training: its state, and its calls to the kernels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skdisc._core.memory import aligned_array, reserving
from skdisc._core.threads import instruction_set, thread_count
from skdisc._linear import predict, sgd
from skdisc._linear.hogwild import PrivateWeights
from skdisc._training import column_moments
from skdisc._training.batches import Batch
from skdisc._training.columns import Selection, scales_and_centres, seen_chunks, touched_columns
from skdisc._training.losses import Loss, scaled_loss, starting_intercept, summarise_targets
from skdisc._training.optimizers import AVERAGE, SHARE, WEIGHT, make_rule, slot_count
from skdisc._training.settings import Settings

_STRETCH = 1 << 23  # weights moved per kernel call and thread
_UNIT_PRIOR_RATE = 0.45  # a first step of about half a weight's expected size
_ROW_COST = 16  # of a row's loss, counted in entries
_ROWS_FOR_HOGWILD = 4096
_FLOAT32_RANGE = 1e6  # scales within this factor of 1 leave float32 room for products of squares
_FEW_VALUES = 10
_NARROWER = "Use fewer columns, for example with a smaller out_bits or hash_bits."
_PER_COLUMN = ("slots", "moments", "scaling")


def coefficients(state: dict[str, Any]) -> np.ndarray:
    """A view of the weights that predict, outputs x columns."""
    return state["slots"][:, :, AVERAGE].T


class LinearLearner:
    """Implements `Learner`. Its state holds:

    - slots: columns x outputs x slots, float32 unless the scales need float64;
    - intercept: outputs x slots, for centred columns;
    - moments: each column's count, and its size once a value other than 1 has been seen;
    - scaling: from then on, each column's scale and centre; `centred` lists those with one;
    - targets, entries, inverse_squares, largest_norm, largest_scale: behind the "auto" settings;
    - alpha_factor: what the rule for alpha="auto" is multiplied by; see strength.py.
    """

    def __init__(
        self,
        settings: Settings,
        loss: Loss,
        epsilon: float | None,
        positive: bool,
        prior: np.ndarray | None,
    ) -> None:
        self.settings, self.loss, self.epsilon = settings, loss, epsilon
        self.positive, self.prior = positive, prior
        self.n_slots = slot_count(settings.optimizer, positive or settings.l1_ratio > 0)
        self.state: dict[str, Any] = {}
        self.private: PrivateWeights | None = None
        self.touched: Selection = slice(None)
        self.alpha: float | np.ndarray = 0.0
        self.learning_rate = 0.0

    def start(self, n_columns: int, seed: int, alpha_factor: float = 1.0) -> None:
        """Begin from the weights that the penalty alone would choose."""
        self.state = {
            "optimizer": self.settings.optimizer,
            "seed": seed,
            "steps": 0,
            "alpha_factor": alpha_factor,
            "slots": _allocate((n_columns, self.loss.n_outputs, self.n_slots), np.float32),
            "intercept": np.zeros((self.loss.n_outputs, self.n_slots)),
            "scaling": None,
            "centred": np.empty(0, np.int64),
        }
        self.forget_rows()
        l1_ratio = self.settings.l1_ratio
        if self.prior is not None and l1_ratio < 1:
            sizes = np.maximum(np.abs(self.prior) - l1_ratio / (1 - l1_ratio), 0)
            self.set_weights(np.sign(self.prior) * sizes, np.zeros(self.loss.n_outputs))

    def resume(self, saved: dict[str, Any], *, copy: bool) -> None:
        """Continue from a saved state, in place where that is allowed and possible."""
        self.state = state = dict(saved)
        for key in _PER_COLUMN:
            if state[key] is not None and (copy or not state[key].flags.writeable):
                state[key] = _copied(state[key], state[key].dtype)
        state["intercept"] = np.array(state["intercept"])
        optimizer = self.settings.optimizer
        if (state["optimizer"], state["slots"].shape[2]) != (optimizer, self.n_slots):
            state["optimizer"] = optimizer
            for key in ("slots", "intercept"):
                old = state[key]
                state[key] = _allocate((*old.shape[:-1], self.n_slots), old.dtype)
                state[key][..., [AVERAGE, WEIGHT, SHARE]] = old[..., [AVERAGE, AVERAGE, SHARE]]

    def reload(self, state: dict[str, Any]) -> None:
        self.resume(state, copy=True)
        if self.state["targets"] is not None:
            self.choose_settings()

    def forget_rows(self) -> None:
        """Keep the weights and the optimizer's state, but take the next rows for all the data."""
        n_moments = 1 if self.state["scaling"] is None else 4
        self.state["moments"] = _allocate((len(self.state["slots"]), n_moments), np.float64)
        self.state.update(
            targets=None, entries=0.0, inverse_squares=0.0, largest_norm=0.0, largest_scale=0.0
        )

    def intercept(self) -> np.ndarray:
        """The intercept that goes with the raw columns."""
        return self.state["intercept"][:, AVERAGE] - self._centring()[:, AVERAGE]

    def set_weights(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        if max(coef.max(), -coef.min()) > _FLOAT32_RANGE**2:
            self._use_float64()
        for slot in (AVERAGE, WEIGHT):
            self.state["slots"][:, :, slot] = np.maximum(coef.T, 0) if self.positive else coef.T
        self.set_intercept(intercept)

    def set_intercept(self, intercept: np.ndarray) -> None:
        self.state["intercept"][:, :2] = intercept[:, None] + self._centring()

    def observe(self, batch: Batch) -> None:
        state, loss, fit_intercept = self.state, self.loss, self.settings.fit_intercept
        state["targets"] = summarise_targets(loss.name, batch, state["targets"])
        self._observe_columns(batch)
        self.private = None
        state["intercept"][:, SHARE] = 1 / state["targets"]["rows"]
        if not fit_intercept:
            state["intercept"][:, :2] = 0
        elif state["steps"] == 0:
            state["intercept"][:, :2] = self._first_intercept(batch)[:, None]
        if self.settings.optimizer == "sgd":
            norms = (column_moments.largest_norm(part, state["scaling"]) for part in batch.parts())
            state["largest_norm"] = max(state["largest_norm"], *norms)
        self.choose_settings()

    def choose_settings(self) -> None:
        """Set the loss's units, `alpha` and `learning_rate` from the rows observed so far."""
        settings, loss = self.settings, self.loss
        self.loss = scaled_loss(
            loss.name, loss.n_outputs, self.state["targets"], self.epsilon, settings.fit_intercept
        )
        if _beyond_float32(np.array([self.loss.score_unit, self.loss.gradient_unit])):
            self._use_float64()
        if settings.unit_prior:
            self.alpha = 1 / self.state["targets"]["rows"]
        elif settings.alpha is None:
            self.alpha = self.state["alpha_factor"] * self._auto_alpha()
        else:
            self.alpha = settings.alpha
        self.learning_rate = settings.learning_rate or self._auto_learning_rate()
        if settings.alpha is not None and np.max(self.alpha) > _FLOAT32_RANGE**2:
            self._use_float64()

    def train(self, batch: Batch, position: int, epoch: int) -> tuple[int, float, float]:
        state, settings, alpha = self.state, self.settings, self.alpha
        n_rows = state["targets"]["rows"]
        row_cost = (batch.X.nnz / batch.X.shape[0] + _ROW_COST) * self.loss.n_outputs
        n_threads = 1
        if settings.hogwild and len(batch.rows) >= _ROWS_FOR_HOGWILD:
            n_threads = thread_count(settings.n_jobs, len(batch.rows) * row_cost)
        n = min(n_threads * math.ceil(_STRETCH / row_cost), len(batch.rows) - position)
        common = copies = None
        if n_threads > 1:
            if self.private is None or self.private.n_threads != n_threads:
                self.private = PrivateWeights(state, self.touched, n_threads)
            n = min(n, self.private.rows_before_merge())
            common, copies = self.private.choose(n * batch.X.nnz / batch.X.shape[0])
        total, weight = sgd.train(
            batch,
            position,
            n,
            batch.longest_row(),
            self.loss,
            make_rule(
                settings.optimizer,
                self.learning_rate,
                self.loss,
                settings.l1_ratio,
                self.positive,
                epoch,
            ),
            state["slots"],
            state["intercept"] if settings.fit_intercept else None,
            state["scaling"],
            alpha if isinstance(alpha, np.ndarray) else None,
            self.prior,
            n_rows if isinstance(alpha, np.ndarray) else n_rows * alpha,
            n_rows / state["targets"]["weight"],
            state["steps"],
            instruction_set(),
            common,
            copies,
            n / n_threads / n_rows,
            self.learning_rate,
        )
        return position + n, total, weight

    def evaluate(self, batch: Batch) -> tuple[float, float]:
        n_entries = batch.X.nnz * len(batch.rows) / batch.X.shape[0]
        n_threads = thread_count(self.settings.n_jobs, n_entries * self.loss.n_outputs)
        return predict.total_loss(
            batch, coefficients(self.state), self.intercept(), self.loss, n_threads
        )

    def penalty(self) -> float:
        """Of the columns seen in training; the others' is constant."""
        total, l1_ratio, coef = 0.0, self.settings.l1_ratio, coefficients(self.state)
        for columns in seen_chunks(self.state["moments"], slice(None)):
            weights = coef[:, columns].astype(np.float64)
            moved = weights if self.prior is None else weights - self.prior[:, columns]
            alpha = self.alpha[columns] if isinstance(self.alpha, np.ndarray) else self.alpha
            terms = l1_ratio * alpha * np.abs(weights) + (1 - l1_ratio) / 2 * alpha * moved * moved
            total += float(terms.sum())
        return total

    def is_finite(self) -> bool:
        weights = self.state["slots"][self.touched, :, AVERAGE]
        with np.errstate(invalid="ignore", over="ignore"):
            return math.isfinite(weights.sum(dtype=np.float64) + self.state["intercept"].sum())

    def snapshot(self) -> tuple[np.ndarray, np.ndarray]:
        return coefficients(self.state).copy(order="K"), self.state["intercept"][:, AVERAGE].copy()

    def restore(self, snapshot: tuple[np.ndarray, np.ndarray]) -> None:
        for slot in (AVERAGE, WEIGHT):
            self.state["slots"][:, :, slot] = snapshot[0].T
            self.state["intercept"][:, slot] = snapshot[1]

    @contextmanager
    def undoing_on_error(self, batch: Batch) -> Iterator[None]:
        columns = self._columns_to_refresh(batch)
        arrays = [self.state[key] for key in _PER_COLUMN if self.state[key] is not None]
        backups = [array[columns].copy() for array in arrays]
        try:
            yield
        except BaseException:
            for array, backup in zip(arrays, backups, strict=True):
                array[columns] = backup
            raise

    def _columns_to_refresh(self, batch: Batch) -> Selection:
        touched, centred = touched_columns(batch), self.state["centred"]
        if isinstance(touched, slice) or not len(centred):
            return touched
        return np.union1d(touched, centred)

    def _observe_columns(self, batch: Batch) -> None:
        state = self.state
        if state["scaling"] is None and not batch.X.binary:
            self._begin_scaling()
        self.touched = self._columns_to_refresh(batch)
        known = self._totals()
        n_threads = thread_count(self.settings.n_jobs, batch.X.nnz)
        for part in batch.parts(2**16 - 1):
            column_moments.accumulate(part, state["moments"], n_threads)

        if self.settings.unit_prior and state["scaling"] is not None:
            for columns in seen_chunks(state["moments"], self.touched):
                scales, _ = self._scales_and_centres(columns)
                state["largest_scale"] = float(scales.max(initial=state["largest_scale"]))

        old_columns, centred = state["centred"], [np.empty(0, np.int64)]
        if state["scaling"] is not None:
            old_centres = state["scaling"][old_columns, 1].astype(np.float64)
            state["scaling"][old_columns, 1] = 0
        for columns in seen_chunks(state["moments"], self.touched):
            if state["scaling"] is not None:
                centred.append(self._rescale(columns))
            state["slots"][columns, :, SHARE] = 1 / state["moments"][columns, :1]
        state["centred"] = np.concatenate(centred)
        if state["scaling"] is not None:  # new centres must not move the predictions
            state["intercept"][:, :2] += self._centring() - self._shift(old_columns, old_centres)
        for key, old, new in zip(
            ("entries", "inverse_squares"), known, self._totals(), strict=True
        ):
            state[key] = new if isinstance(self.touched, slice) else max(state[key] - old, 0) + new

    def _scales_and_centres(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments, n_rows = self.state["moments"], self.state["targets"]["rows"]
        return scales_and_centres(moments, columns, n_rows, self.settings.fit_intercept)

    def _rescale(self, columns: np.ndarray) -> np.ndarray:
        """Refresh these columns' scales and centres, and return those that have a centre."""
        state = self.state
        scales, centres = self._scales_and_centres(columns)
        if self.settings.unit_prior:
            # Weights are all of size 1, so a small column must not take larger steps. Where y has
            # little noise even the largest columns are far above 1, and they set the step.
            scales = np.maximum(scales, max(1, state["largest_scale"] / 2))
        if _beyond_float32(scales) or (np.abs(centres) > 1e3 * scales).any():
            self._use_float64()
        if state["steps"]:
            # A weight learnt from a few values that were small by chance is too large now.
            ratios = state["scaling"][columns, 0] / scales
            young = (state["slots"][columns, 0, SHARE] > 1 / _FEW_VALUES) & (ratios < 1)
            shrunk = columns[young]
            prior = 0.0 if self.prior is None else self.prior.T[shrunk, :, None]
            weights = prior + (state["slots"][shrunk, :, :2] - prior) * ratios[young, None, None]
            state["slots"][shrunk, :, :2] = np.maximum(weights, 0) if self.positive else weights
        state["scaling"][columns, 0], state["scaling"][columns, 1] = scales, centres
        return columns[centres != 0]

    def _totals(self) -> tuple[float, float]:
        """Over the touched columns' entries: their number, and the sum of 1 / scale**2."""
        moments, scaling = self.state["moments"], self.state["scaling"]
        if scaling is None:
            return (float(moments[self.touched, 0].sum()),) * 2
        entries = inverse_squares = 0.0
        for columns in seen_chunks(moments, self.touched):
            counts, scales = moments[columns, 0], scaling[columns, 0].astype(np.float64)
            entries += float(counts.sum())
            inverse_squares += float((counts / scales**2).sum())
        return entries, inverse_squares

    def _begin_scaling(self) -> None:
        state = self.state
        counts = state["moments"][:, 0]
        seen = np.flatnonzero(counts)
        state["moments"] = _allocate((len(counts), 4), np.float64)
        state["scaling"] = _allocate((len(counts), 2), state["slots"].dtype)
        state["moments"][seen, 0] = counts[seen]
        state["moments"][seen, 1] = state["scaling"][seen, 0] = 1

    def _use_float64(self) -> None:
        for key in ("slots", "scaling"):
            if self.state[key] is not None and self.state[key].dtype != np.float64:
                self.state[key] = _copied(self.state[key], np.float64)

    def _centring(self) -> np.ndarray:
        """What the centres add to each output's score, by the average and by the weight."""
        columns = self.state["centred"]
        if not len(columns):
            return np.zeros((self.loss.n_outputs, 2))
        return self._shift(columns, self.state["scaling"][columns, 1].astype(np.float64))

    def _shift(self, columns: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return (self.state["slots"][columns, :, :2] * centres[:, None, None]).sum(axis=0)

    def _first_intercept(self, batch: Batch) -> np.ndarray:
        """The best constant, less what the prior adds to a mean row."""
        intercept, state = starting_intercept(self.loss, batch), self.state
        if self.prior is not None:
            for columns in seen_chunks(state["moments"], self.touched):
                moments = state["moments"][columns]
                means = moments[:, 0] / len(batch.rows)
                if state["scaling"] is not None:
                    means *= moments[:, 1] + moments[:, 2] / moments[:, 0]
                    means -= state["scaling"][columns, 1]
                intercept -= (coefficients(state)[:, columns] * means).sum(axis=1)
        return intercept

    def _row_length(self) -> float:
        return max(1.0, self.state["entries"] / self.state["targets"]["rows"])

    def _auto_alpha(self) -> float:
        """A prior under which a row's score is a few units, however many entries share it."""
        state, loss, l1_ratio = self.state, self.loss, self.settings.l1_ratio
        # The harmonic mean follows the smallest columns, which a penalty would silence first.
        square = state["entries"] / state["inverse_squares"] if state["entries"] else 1.0
        l2 = self._row_length() / 6 * square * loss.gradient_unit / loss.score_unit
        l1 = math.sqrt(square) * loss.gradient_unit
        return 1 / (l1_ratio / l1 + (1 - l1_ratio) / l2) / state["targets"]["rows"]

    def _auto_learning_rate(self) -> float:
        optimizer, targets = self.settings.optimizer, self.state["targets"]
        if optimizer == "sgd":  # the largest step that overshoots on no row
            norm = self.state["largest_norm"] * targets["rows"] / targets["weight"]
            return 1 / (norm * self.loss.curvature)
        rate = 1 / math.sqrt(self._row_length() + 1)
        if self.settings.unit_prior and self.state["scaling"] is not None:
            rate = _UNIT_PRIOR_RATE
        return rate / 4 if optimizer == "adam" else rate


def _beyond_float32(scales: np.ndarray) -> bool:
    return bool(((scales > _FLOAT32_RANGE) | (scales < 1 / _FLOAT32_RANGE)).any())


def _allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    with reserving(n_bytes, f"A model of {shape[0]:,} columns", _NARROWER):
        return aligned_array(shape, dtype, zeroed=True)


def _copied(array: np.ndarray, dtype: Any) -> np.ndarray:
    copy = _allocate(array.shape, dtype)
    copy[...] = array
    return copy
