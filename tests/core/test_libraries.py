import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skdisc._core.inputs.libraries import as_list, has_index, library_of, view_frame

ROWS = {"a": [1, None]}


class OwnFrame(pd.DataFrame):
    pass


@pytest.mark.parametrize(
    ("frame", "library"),
    [
        (pd.DataFrame(ROWS, dtype=object), "pandas"),
        (OwnFrame(ROWS, dtype=object), "pandas"),
        (pl.DataFrame(ROWS), "polars"),
        (pa.table(ROWS), "pyarrow"),
        (pa.record_batch(ROWS), "pyarrow"),
    ],
)
def test_a_frame_its_column_and_their_views_have_one_library(frame, library):
    column = frame["a"]
    assert isinstance(view_frame(frame), nw.DataFrame) and isinstance(view_frame(column), nw.Series)
    assert {*map(library_of, [frame, column, view_frame(frame), view_frame(column)])} == {library}
    assert has_index(frame) == has_index(column) == (library == "pandas")
    assert as_list(column) == [1, None]


@pytest.mark.parametrize("value", [np.ones(2), [1], None, {"a": 1}])
def test_other_values_have_none(value):
    assert library_of(value) is None and view_frame(value) is None and not has_index(value)
