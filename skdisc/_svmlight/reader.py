"""Parses block after block into one growing store of rows, and hands them out as CSR."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._core.csr import INT32_LIMIT, Csr, index_dtype, to_scipy
from skdisc._core.inputs.query_ids import QueryIds
from skdisc._core.memory import physical_memory, reserving
from skdisc._core.params import check_bool, check_int
from skdisc._core.threads import thread_count
from skdisc._svmlight.lines import Lines
from skdisc._svmlight.parser import RECORD, Block, Fault
from skdisc._svmlight.source import ByteSource

MAX_COLUMNS = 2**63 - 1

_BYTES_PER_ENTRY = 4  # the fewest, as in "1:1 "
_SMALLER_BATCHES = "Read the file with iter_svmlight and a batch_size that fits."
_PROBLEMS = {
    Fault.BAD_LABEL: "the label {word} is not a number. A row starts with one label, such as 1 "
    "or -0.5, and a comment with #.",
    Fault.LABEL_OVERFLOW: "the label {word} overflows float64. Scale the labels down.",
    Fault.BAD_QUERY: "{word} is not qid: and a 64-bit integer. Number the queries, or pass "
    "query_id=False.",
    Fault.NO_QUERY: "there is no qid: after the label. Add one, or pass query_id=False.",
    Fault.BAD_PAIR: "{word} is not id:value. Write each entry like 3:0.5, with an id that is a "
    "whole number from 0 up.",
    Fault.ID_TOO_SMALL: "{word} has id 0, but zero_based=False. Pass zero_based=True.",
    Fault.BAD_VALUE: "the value in {word} is not a number. Write it like 3:0.5 or 3:5e-1, with "
    "spaces between entries.",
    Fault.VALUE_OVERFLOW: "the value in {word} overflows {dtype}. Scale it down, or pass "
    "dtype=np.float64 if that has room.",
    Fault.UNWANTED_WEIGHT: "the label {word} has a weight, or the row has no label. Pass "
    "sample_weight=True to read label:weight, as XGBoost writes it.",
    Fault.NO_WEIGHT: "the label {word} has no weight. Write every label like 1:0.5, or pass "
    "sample_weight=False.",
    Fault.BAD_WEIGHT: "the weight in {word} is not a finite number from 0 up. Write the label and "
    "its weight like 1:0.5.",
}
# Formats that resemble svmlight, known by the rest of the row from its first bad word.
_OTHER_FORMATS = {
    re.compile(rb"\|"): "the | suggests Vowpal Wabbit's format, which is not read. Convert its "
    "namespaces to the columns of a table, or its rows to label:weight id:value.",
    re.compile(rb"^\d+:\d+:[-+.\d]"): "{word} looks like libffm's field:id:value, which is not "
    "read. Write each entry as id:value.",
    re.compile(rb"^cost:"): "{word} is SVMlight's weight of a row. Write it as label:weight, and "
    "pass sample_weight=True.",
    re.compile(
        rb"^[^:,\s]++([,\t][^:,\s]*+){2}[^:]*+$"
    ): "{word} is not a label or an id:value. If "
    "this is a CSV or TSV file, as LightGBM also takes, read it as a table.",
}


@dataclass(frozen=True)
class Settings:
    n_features: int | None
    zero_based: bool
    query_id: bool
    sample_weight: bool
    dtype: np.dtype


def check_settings(
    n_features: Any, zero_based: Any, query_id: Any, sample_weight: Any, dtype: Any
) -> Settings:
    if n_features is not None:
        n_features = check_int("n_features", n_features, 1, MAX_COLUMNS)
    if isinstance(zero_based, str) and zero_based == "auto":
        raise ValueError(
            "zero_based is never guessed, as two files of one data set could be read differently. "
            "Pass True if ids start at 0, or False if they start at 1."
        )
    flags = (
        check_bool("zero_based", zero_based),
        check_bool("query_id", query_id),
        check_bool("sample_weight", sample_weight),
    )
    with suppress(TypeError):
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return Settings(n_features, *flags, np.dtype(dtype))
    raise ValueError(f"dtype must be np.float32 or np.float64; got {dtype!r}.")


class Reader:
    """Holds the rows that are parsed and not yet handed out."""

    def __init__(self, source: ByteSource, settings: Settings) -> None:
        self._lines, self._settings = Lines(source), settings
        self._n_cols = settings.n_features or 1
        self._data = np.empty(0, settings.dtype)
        self._indices: np.ndarray = np.empty(0, index_dtype(self._n_cols))
        self._records = [np.empty(0, RECORD)]
        self._n_rows = self._n_entries = 0

    def read_all(self) -> tuple[Any, ...]:
        while self._lines.advance():
            self._parse_block(whole_size=self._lines.source.size)
        for array in (self._data, self._indices):
            array.resize(self._n_entries, refcheck=False)  # no view outlives _parse_block
        with self._reserving(0):
            return self._result(self._data, self._indices, self._joined_records())

    def read_batches(self, batch_size: int) -> Iterator[tuple[Any, ...]]:
        while self._lines.advance():
            self._parse_block()
            if self._n_rows >= batch_size:
                yield from self._hand_out(self._n_rows - self._n_rows % batch_size, batch_size)
        yield from self._hand_out(self._n_rows, batch_size)

    def _hand_out(self, n_rows: int, batch_size: int) -> Iterator[tuple[Any, ...]]:
        records, start = self._joined_records(), 0
        for row in range(0, n_rows, batch_size):
            batch = records[row : row + batch_size]
            stop = start + int(batch["length"].sum())
            yield self._copied_result(slice(start, stop), batch)
            start = stop
        left = self._n_entries - start
        for array in (self._data, self._indices):
            array[:left] = array[start : self._n_entries]
        self._records = [records[n_rows:].copy()]
        self._n_rows, self._n_entries = self._n_rows - n_rows, left

    def _joined_records(self) -> np.ndarray:
        # As plain integers, which NumPy copies far faster than structures.
        return np.concatenate([piece.view(np.int64) for piece in self._records]).view(RECORD)

    def _copied_result(self, entries: slice, records: np.ndarray) -> tuple[Any, ...]:
        with self._reserving(self._n_entries + entries.stop - entries.start):
            return self._result(self._data[entries].copy(), self._indices[entries].copy(), records)

    def _result(
        self, data: np.ndarray, indices: np.ndarray, records: np.ndarray
    ) -> tuple[Any, ...]:
        shape = (len(records), self._n_cols)
        index = index_dtype(*shape, len(data))
        csr = Csr(data, indices.astype(index, copy=False), _row_starts(records, index), shape)
        settings = self._settings
        arrays = [records[name].copy() for name in ["label"] + ["weight"] * settings.sample_weight]
        if settings.query_id:
            arrays.append(records["query"].copy().view(QueryIds))
        return to_scipy(csr, data.dtype), *arrays

    def _parse_block(self, whole_size: int = 0) -> None:
        """`whole_size` is the bytes of text that the store will hold in the end, if known."""
        lines = self._lines
        n_threads = thread_count(None, lines.size / _BYTES_PER_ENTRY)
        block = Block(np.frombuffer(lines.text, np.uint8), lines.size, n_threads)
        needed = self._n_entries + block.max_entries
        with self._reserving(needed):
            if needed > len(self._data):
                self._grow(needed, whole_size / lines.bytes_seen)
            records = self._parse(block)
            if block.n_cols > INT32_LIMIT and self._indices.itemsize == 4:
                self._indices = self._moved(self._indices, len(self._indices), np.int64)
                records = self._parse(block)
            n_entries = self._sort_and_sum(block, records) if block.disordered else block.n_entries
        if len(records):
            self._records.append(records.copy() if 2 * len(records) < block.max_rows else records)
        self._n_rows += len(records)
        self._n_entries += n_entries
        self._n_cols = max(self._n_cols, block.n_cols)
        lines.lines_before += block.n_lines

    def _reserving(self, n_entries: int) -> Any:
        n_bytes = max(n_entries, self._n_entries) * self._entry_size()
        n_bytes += 2 * self._n_rows * RECORD.itemsize
        return reserving(n_bytes, f"Reading {self._lines.source.name}", _SMALLER_BATCHES)

    def _entry_size(self) -> int:
        return self._data.itemsize + self._indices.itemsize

    def _grow(self, needed: int, expected_growth: float) -> None:
        # Room that is never written takes no memory, and a good guess saves every later copy.
        wanted = int(needed * (1.25 * expected_growth if expected_growth >= 1 else 2))
        room = max(needed, min(wanted, physical_memory() // self._entry_size()))
        self._data = self._moved(self._data, room, self._data.dtype)
        self._indices = self._moved(self._indices, room, self._indices.dtype)

    def _moved(self, array: np.ndarray, room: int, dtype: Any) -> np.ndarray:
        moved = np.empty(room, dtype)
        moved[: self._n_entries] = array[: self._n_entries]
        return moved

    def _parse(self, block: Block) -> np.ndarray:
        settings, start = self._settings, self._n_entries
        records = block.parse(
            self._data[start:],
            self._indices[start:],
            settings.n_features or MAX_COLUMNS,
            settings.zero_based,
            settings.query_id,
            settings.sample_weight,
        )
        if block.fault:
            word = self._lines.word_at(block.fault_offset)
            problem = self._problem(Fault(block.fault), block.fault_offset)
            problem = problem.format(word=word, dtype=settings.dtype)
            raise self._lines.error(block.fault_offset, problem)
        return records

    def _problem(self, fault: Fault, offset: int) -> str:
        for pattern, problem in _OTHER_FORMATS.items():
            if self._lines.row_matches(pattern, offset):
                return problem
        n_features, zero_based = self._settings.n_features, self._settings.zero_based
        if fault != Fault.ID_TOO_LARGE:
            return _PROBLEMS[fault]
        if n_features is None:
            largest = MAX_COLUMNS - zero_based
            return f"the id in {{word}} is above the limit of {largest}. Renumber or hash the ids."
        return (
            f"the id in {{word}} is above {n_features - zero_based}, the last that n_features="
            f"{n_features} allows. Raise n_features"
            + (", or pass zero_based=False if ids start at 1." if zero_based else ".")
        )

    def _sort_and_sum(self, block: Block, records: np.ndarray) -> int:
        """Make the block's rows canonical and count their entries. `tidy` would drop zeros."""
        start = self._n_entries
        data = self._data[start : start + block.n_entries]
        indices = self._indices[start : start + block.n_entries]

        def summed(values: np.ndarray) -> Any:
            arrays = (values.astype(np.float64), indices.copy(), _row_starts(records, np.int64))
            matrix = sparse.csr_matrix(arrays, (len(records), block.n_cols))
            matrix.sum_duplicates()
            return matrix

        matrix = summed(data)
        with np.errstate(over="ignore"):
            sums = matrix.data.astype(data.dtype)
        if not np.isfinite(sums).all():
            overflows = ~np.isfinite(sums) & (summed(~np.isfinite(data)).data == 0)
            if overflows.any():
                row = np.searchsorted(matrix.indptr, overflows.argmax(), side="right") - 1
                raise self._lines.error(
                    int(records["offset"][row]),
                    f"the sum of a repeated id overflows {data.dtype}. Scale the values down, "
                    "or pass dtype=np.float64 if that has room.",
                )
        data[: len(sums)], indices[: len(sums)] = sums, matrix.indices
        records["length"] = np.diff(matrix.indptr)
        return len(sums)


def _row_starts(records: np.ndarray, dtype: Any) -> np.ndarray:
    starts = np.zeros(len(records) + 1, dtype)
    np.cumsum(records["length"], out=starts[1:], dtype=dtype)
    return starts
