"""The base of the encoders that can learn from chunks, and what their summaries share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from skdisc._core.encoder import Encoder
from skdisc._core.estimator import Columns
from skdisc._core.layout import categories_differ
from skdisc._core.matrix import check_not_empty

# Plain values, never modified: the keys of `describe`, and the encoder's own.
Summary = dict[str, Any]


class SeenColumns(NamedTuple):
    shape: tuple[int, int]
    names: list[str] | None
    layout: None = None


class SummarisingEncoder(Encoder):
    """Chunks may be summarised anywhere, and their summaries merged in a chain or a tree."""

    _summary: Summary | None  # None after `fit`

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
        digests = first.get("digests", ()), second.get("digests", ())  # older files have none
        if len(fingerprints) > 1 or categories_differ(*digests):
            raise ValueError(
                "The chunks have different layouts of fields. Encode them all with one fitted "
                "encoder."
            )
        n_rows = first["n_rows"] + second["n_rows"]
        return {**first, **self._merge_learned(first, second), "n_rows": n_rows}

    def _fit_summary(self, summary: Summary) -> Self:
        """Replace all fitted state. `partial_fit` continues from this summary."""
        seen = SeenColumns((summary["n_rows"], summary["n_columns"]), summary["names"])
        check_not_empty(seen.shape)
        self._adopt_summary(summary, seen)
        self._summary, self._input_fingerprint = summary, summary["fingerprint"]
        self._input_digests = summary.get("digests", ())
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
            "fingerprint": self._input_fingerprint,
            "digests": self._input_digests,
            "records": False,
            **self._summarise_fit(),
        }
        return self._fit_summary(self._merge(earlier, chunk))

    def _describe(self, columns: Columns, X: Any, continuing: bool = False) -> Summary:
        """`continuing` input was checked against the fitted columns, and takes their names."""
        return {
            "n_rows": int(columns.shape[0]),
            "n_columns": int(columns.shape[1]),
            "names": self._fitted_names() if continuing else columns.names,
            "fingerprint": None if columns.layout is None else columns.layout.fingerprint,
            "digests": () if columns.layout is None else columns.layout.digests,
            "records": isinstance(X, list | tuple) and columns.names is not None,
        }

    @abstractmethod
    def _merge_learned(self, first: Summary, second: Summary) -> Summary:
        """The keys that change in a merge of two summaries with rows."""

    @abstractmethod
    def _adopt_summary(self, summary: Summary, seen: SeenColumns) -> None:
        """Set the fitted state, or raise and set nothing."""

    @abstractmethod
    def _summarise_fit(self) -> Summary:
        """The encoder's own keys, from the little that `fit` keeps."""


def check_same_columns(first: Summary, second: Summary) -> None:
    if (first["n_columns"], first["names"]) != (second["n_columns"], second["names"]):
        one, other = (
            f"{summary['n_columns']} columns ({summary['names'] or 'unnamed'!s:.200})"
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
    sides, names = (first, second), first["names"]
    if any_order and names and second["names"]:
        names = list(dict.fromkeys(names + second["names"]))
        if all(side["records"] or side["n_columns"] == len(names) for side in sides):
            one, other = (dict(zip(side["names"], side["columns"], strict=True)) for side in sides)
            pairs = [
                (
                    one.get(name) or nulls(first["n_rows"]),
                    other.get(name) or nulls(second["n_rows"]),
                    f"column {name!r}",
                )
                for name in names
            ]
            records = first["records"] and second["records"]
            return {"names": names, "n_columns": len(names), "records": records}, pairs
    check_same_columns(first, second)
    wheres = [f"column {label!r}" for label in names or range(first["n_columns"])]
    return {}, list(zip(first["columns"], second["columns"], wheres, strict=True))
