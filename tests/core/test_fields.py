import pickle

import numpy as np
import pytest

import skdisc
from skdisc._core.fields import Fields, resolve_fields


def as_lists(layout):
    return {name: list(columns) for name, columns in Fields(layout).items()}


@pytest.mark.parametrize("seed", range(10))
def test_group_numbers_and_mappings_describe_the_same_columns(seed):
    groups = np.random.default_rng(seed).integers(-1, 4, 30)
    expected = {f"x{g}": np.flatnonzero(groups == g).tolist() for g in range(groups.max() + 1)}
    for given in (groups, expected):
        layout = pickle.loads(pickle.dumps(resolve_fields(given, 30, None, None)))
        assert as_lists(layout) == expected
        assert layout.locate(np.arange(30))[0].tolist() == groups.tolist()


def test_a_mapping_takes_column_names():
    layout = resolve_fields({"place": ["lon", "lat"]}, 3, ["lat", "age", "lon"], None)
    assert as_lists(layout) == {"place": [0, 2]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": [0, 1], "b": [1]}, "column 1 in both 'a' and 'b'"),
        ({"a": range(9)}, "holds column 8"),
        ([0, 1], "each of the 3 columns"),
        ("rows", '"columns"'),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        resolve_fields(fields, 3, None, None)


def test_show_versions(capsys, each_instruction_set):
    skdisc.show_versions()
    report = capsys.readouterr().out
    assert f"instruction set: {each_instruction_set}" in report
    assert "OpenMP: " in report
    assert "threads: " in report
