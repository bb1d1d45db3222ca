"""Fits a pipeline's transformers from a stream, one after the other."""

from collections.abc import Callable, Iterator
from inspect import signature
from typing import Any

from tqdm import tqdm

from skdisc._fitting.steps import count_rows, transform_through
from skdisc._fitting.stream_batches import Rows, Stream
from skdisc._fitting.stream_survey import Sample


def reads_every_row(step: Any) -> bool:
    """Whether the step learns from the whole stream, rather than from a sample."""
    if hasattr(step, "_can_summarise"):
        return bool(step._can_summarise())
    return hasattr(step, "partial_fit")


def fit_transformers(
    steps: list[Any],
    stream: Stream,
    sample: Sample,
    note: Callable[[Rows], Any] | None,
    verbose: int,
) -> Rows:
    """Fit each step on the output of those before it, and return the raw sample.

    The first pass also fills `sample`, and shows each batch to `note`.
    """

    def read(description: str) -> Iterator[Rows]:
        surveying = not stream.was_read
        for rows in shown(stream, description, verbose):
            yield rows
            if surveying:  # after the step, whose errors about X are the clearer
                sample.add(rows)
                if note is not None:
                    note(rows)

    def sampled() -> Rows:
        if not stream.was_read:
            for _ in read("sampling"):
                pass
        return sample.rows()

    for number, step in enumerate(steps):
        if reads_every_row(step):
            _fit_on_all(step, steps[:number], read(type(step).__name__))
        else:
            _fit_on_sample(step, steps[:number], sampled(), stream)
    return sampled()


def shown(stream: Stream, description: str, verbose: int) -> Iterator[Rows]:
    """One pass, with a progress bar if `verbose`."""
    if not verbose:
        yield from stream.read()
        return
    with tqdm(desc=description, total=stream.n_rows, unit=" rows", unit_scale=True) as bar:
        for rows in stream.read():
            yield rows
            bar.update(count_rows(rows.X))


def _fit_on_all(step: Any, before: list[Any], batches: Iterator[Rows]) -> None:
    # Summaries spare the work of fitting after each batch, but take no weights.
    summarising = hasattr(step, "_summarise") and not _takes_weights(step.fit)
    summary = None
    for rows in batches:
        X = transform_through(before, rows.X)
        if summarising:
            own = step._summarise(X)
            summary = own if summary is None else step._merge(summary, own)
        else:
            step.partial_fit(X, rows.y, **_weights_for(step.partial_fit, rows))
    if summary is not None:
        step._fit_summary(summary)


def _fit_on_sample(step: Any, before: list[Any], sample: Rows, stream: Stream) -> None:
    try:
        step.fit(transform_through(before, sample.X), sample.y, **_weights_for(step.fit, sample))
    except ValueError as error:
        error.add_note(
            f"{type(step).__name__} was given a sample of {count_rows(sample.X):,} of the "
            f"{stream.n_rows:,} rows; sample_size sets how many."
        )
        raise


def _takes_weights(method: Callable[..., Any]) -> bool:
    return "sample_weight" in signature(method).parameters


def _weights_for(method: Callable[..., Any], rows: Rows) -> dict[str, Any]:
    if rows.weights is None or not _takes_weights(method):
        return {}
    return {"sample_weight": rows.weights}
