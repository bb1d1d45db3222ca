"""The base of the encoders that can learn from chunks, and what their summaries share."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from skdisc._core.encoder import Encoder
from skdisc._core.estimator import FORMAT_VERSION, Columns
from skdisc._core.inputs.column_labels import split_labels
from skdisc._core.inputs.matrix import check_not_empty
from skdisc._core.layout import digests_differ

# Plain values, never modified: the keys of `describe`, and the encoder's own.
Summary = dict[str, Any]


class SeenColumns(NamedTuple):
    shape: tuple[int, int]
    names: list[str] | None
    labels: list[Any] | None = None
    layout: None = None


class Deferred:
    """A fitted attribute that `partial_fit` may leave to be built from the summary on first use.

    A value on the encoder itself, as `fit` sets it, hides this descriptor.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, encoder: "SummarisingEncoder | None", owner: type | None = None) -> Any:
        if encoder is None:
            return self
        if encoder._deferred_settings is None:
            raise AttributeError(
                f"{type(encoder).__name__} has no {self.name} before it is fitted."
            )
        fitted = encoder._derived("copy", encoder._fit_copy, encoder._summary)
        return getattr(fitted, self.name)


class SummarisingEncoder(Encoder):
    """Chunks may be summarised anywhere, and their summaries merged in a chain or a tree."""

    _summary: Summary | None = None  # None after `fit`
    _deferred_settings: dict[str, Any] | None = None  # those of the last call that deferred
    _layout_state: Any = Deferred()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.pop("_deferred_settings", None) is not None:
            state |= {name: getattr(self, name) for name in self._deferred_names()}
        return state

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        # Format 2 marked the encoders that it had fitted, and not those loaded from format 1.
        state = super()._migrated(state, version)
        state["_input_format"] = version if state.pop("_exact_values", False) else 1
        if summary := state.get("_summary"):
            completed = {"labels": None, "digests": ()} | summary
            state["_summary"] = completed | {"input_format": state["_input_format"]}
        return state

    def _can_summarise(self) -> bool:
        """False if, with these settings, the encoder must be fitted on a sample instead."""
        return True

    @abstractmethod
    def _summarise(self, X: Any, sample_weight: Any = None) -> Summary:
        """Depends on the settings only, not on fitted state. X may have no rows.

        The weights count if the encoder's `fit` takes any.
        """

    def _settle(self, X: Any) -> None:
        """Fix the settings that the first chunk decides. Only for a copy of the user's encoder."""

    def _merge(self, first: Summary, second: Summary) -> Summary:
        """The summary of both chunks. The result may share arrays with them."""
        if not first["n_rows"] or not second["n_rows"]:
            return second if second["n_rows"] else first
        fingerprints = {first["fingerprint"], second["fingerprint"]} - {None}
        if len(fingerprints) > 1 or digests_differ(first["digests"], second["digests"]):
            raise ValueError(
                "The chunks have different layouts of fields, or other categories or bin edges. "
                "Encode them all with one fitted encoder."
            )
        n_rows = first["n_rows"] + second["n_rows"]
        return {**first, **self._merge_learned(first, second), "n_rows": n_rows}

    def _fit_summary(self, summary: Summary) -> Self:
        """Replace all fitted state. `partial_fit` continues from this summary."""
        seen = _seen_columns(summary)
        check_not_empty(seen.shape)
        self._adopt_summary(summary, seen)
        self._summary, self._input_fingerprint = summary, summary["fingerprint"]
        self._input_digests, self._input_format = summary["digests"], summary["input_format"]
        return self

    def _add_summary(self, chunk: Summary) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit_summary(chunk)
        if not chunk["n_rows"]:
            return self
        earlier = self._summary or {
            "n_rows": 1,  # `fit` does not keep the number, and it only matters that there were any
            "n_columns": self.n_features_in_,
            "names": self._fitted_names(),
            "labels": self._column_labels,
            "fingerprint": self._input_fingerprint,
            "digests": self._input_digests,
            "records": False,
            "input_format": self._input_format,
            **self._summarise_fit(),
        }
        summary = self._merge(earlier, chunk)
        if not self._can_defer(summary, earlier):
            return self._fit_summary(summary)
        # Building the fitted state costs all that was learned, however small the chunk.
        settings = self.get_params(deep=False)
        self._deferred_settings = {name: copy.copy(value) for name, value in settings.items()}
        self._summary = summary
        for name in self._deferred_names():
            self.__dict__.pop(name, None)
        return self

    @classmethod
    def _deferred_names(cls) -> list[str]:
        members = (member for base in cls.__mro__ for member in vars(base).values())
        return [member.name for member in members if type(member) is Deferred]

    def _fit_copy(self) -> Self:
        """Another encoder, so that reading this one changes nothing, on any number of threads."""
        summary, settings = self._summary, self._deferred_settings
        assert summary is not None and settings is not None
        fitted = type(self)(**settings)
        fitted._adopt_summary(summary, _seen_columns(summary))
        return fitted

    def _describe(self, columns: Columns, X: Any, continuing: bool = False) -> Summary:
        """`continuing` input was checked against the fitted columns, and takes their names."""
        labels = columns.labels
        return {
            "n_rows": int(columns.shape[0]),
            "n_columns": int(columns.shape[1]),
            "names": self._fitted_names() if continuing else columns.names,
            "labels": self._column_labels if continuing else labels,
            "fingerprint": None if columns.layout is None else columns.layout.fingerprint,
            "digests": () if columns.layout is None else columns.layout.digests,
            "records": isinstance(X, list | tuple) and (columns.names, labels) != (None, None),
            "input_format": FORMAT_VERSION,
        }

    @abstractmethod
    def _merge_learned(self, first: Summary, second: Summary) -> Summary:
        """The keys that change in a merge of two summaries with rows."""

    @abstractmethod
    def _adopt_summary(self, summary: Summary, seen: SeenColumns) -> None:
        """Set the fitted state, or raise and set nothing."""

    @abstractmethod
    def _can_defer(self, summary: Summary, earlier: Summary) -> bool:
        """Whether `_adopt_summary` is sure to succeed, and to change only `Deferred` attributes."""

    @abstractmethod
    def _summarise_fit(self) -> Summary:
        """The encoder's own keys, from the little that `fit` keeps."""


def _seen_columns(summary: Summary) -> SeenColumns:
    shape = summary["n_rows"], summary["n_columns"]
    return SeenColumns(shape, summary["names"], summary["labels"])


def _labels(summary: Summary) -> list[Any]:
    return summary["names"] or summary["labels"] or []


def check_same_columns(first: Summary, second: Summary) -> None:
    differ = (first["n_columns"], first["names"]) != (second["n_columns"], second["names"])
    if differ or (_labels(first) and _labels(second) and _labels(first) != _labels(second)):
        one, other = (
            f"{summary['n_columns']} columns ({_labels(summary) or 'unnamed'!s:.200})"
            for summary in (first, second)
        )
        raise ValueError(
            f"One chunk has {one}, but another has {other}. Give every chunk the same columns, in "
            "the same order."
        )


def pair_columns(
    first: Summary, second: Summary, nulls: Callable[[int], Summary], any_order: bool
) -> tuple[Summary, list[tuple[Summary, Summary, str]]]:
    """The merged description, and each column's two summaries and its name in errors.

    A key that a chunk of dicts lacks is a column of `nulls`.
    """
    sides = first, second
    if any_order and all(map(_labels, sides)):
        names = list(dict.fromkeys(_labels(first) + _labels(second)))
        if all(side["records"] or side["n_columns"] == len(names) for side in sides):
            one, other = (dict(zip(_labels(side), side["columns"], strict=True)) for side in sides)
            pairs = [
                (
                    one.get(name) or nulls(first["n_rows"]),
                    other.get(name) or nulls(second["n_rows"]),
                    f"column {name!r}",
                )
                for name in names
            ]
            records = first["records"] and second["records"]
            merged = dict(zip(("names", "labels"), split_labels(names), strict=True))
            return {**merged, "n_columns": len(names), "records": records}, pairs
    check_same_columns(first, second)
    wheres = [f"column {label!r}" for label in _labels(first) or range(first["n_columns"])]
    return {}, list(zip(first["columns"], second["columns"], wheres, strict=True))
