"""A step's description says enough to reproduce its `transform`."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import skdisc
from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.labels import given_labeller, output_labels
from skdisc._core.encoder import Encoder

N = 1500
rng = np.random.default_rng(0)
NUMBERS = rng.integers(-3, 9, (N, 5)) / 2
NUMBERS[::11, 1] = np.nan
TABLE = pd.DataFrame(
    {
        "age": np.where(rng.random(N) < 0.2, rng.choice([np.nan, -9], N), rng.uniform(20, 80, N)),
        "job": rng.choice(["cook", "pilot", None], N),
        "id": rng.zipf(1.3, N) % 2000,
        "tags": [list(rng.choice(list("xyz"), n)) for n in rng.integers(0, 4, N)],
        "when": pd.to_datetime(rng.integers(0, 10**9, N), unit="s", utc=True).tz_convert("+05:30"),
        **{name: rng.normal(size=N) for name in ("raw", "scaled", "gone")},
    }
)
FIELDS = skdisc.TableEncoder(24).fit_transform(
    TABLE[["age", "job", "id", "tags"]].astype({"id": str})
)
Y = (TABLE["age"].fillna(0) // 20) * (1 + (TABLE["job"] == "cook")) + rng.normal(0, 0.1, N)
Y += 3 * (TABLE["id"] % 2) * (TABLE["job"] == "pilot")
ENCODINGS = {"id": "hashed", "raw": "passthrough", "scaled": StandardScaler(), "gone": "drop"}
BINS = skdisc.PercentileDiscretizer(4, columns=[1, 3], special_values=[2])

CASES = {
    "table": (skdisc.TableEncoder(4, encodings=ENCODINGS, hash_bits=4, special_values=[-9]), TABLE),
    "linear, and given edges": (
        skdisc.TableEncoder(encodings={"age": "linear", "id": [2, 9.5]}, special_values=[-9]),
        TABLE[["age", "id"]],
    ),
    "rare": (skdisc.TableEncoder(min_frequency=600, handle_unknown="bucket"), TABLE[["job"]]),
    "one-hot": (skdisc.BatchOneHotEncoder(), NUMBERS),
    "given values": (skdisc.BatchOneHotEncoder([1, 2, 1], handle_unknown="bucket"), NUMBERS),
    "buckets": (skdisc.BucketOneHotEncoder([0, 1, 1, 2, 2, 2]), NUMBERS),
    "left": (skdisc.Discretization([0, 1], closed="left"), NUMBERS),
    "right": (skdisc.Discretization([0, 1]), NUMBERS),
    "bins": (BINS, NUMBERS),
    "bins, kept": (clone(BINS).set_params(keep_inputs=True, zeros="absent"), NUMBERS[1:11]),
    "bins, folded": (clone(BINS).set_params(n_bins=5, out_bits=4), NUMBERS),
    "folded": (skdisc.HashLimitBits(3), FIELDS),
    "mixed": (skdisc.HashLimitBits(3, mix=True), FIELDS),
    "exact": (skdisc.SparseKernelExpander("age^job,job^tags^tags"), FIELDS),
    "hashed": (skdisc.SparseKernelExpander(out_bits=7, keep_inputs=False), FIELDS),
    "xor": (skdisc.SparseKernelExpander("age^job,id^tags", combine="xor"), FIELDS),
    "search": (skdisc.CrossSearch(random_state=0), FIELDS),
    "lookup": (skdisc.SparseLookup(3, random_state=0), FIELDS),
}


def mix64(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def value_entries(block, value):
    """The (position, value) of the entries that one value of the source column gives."""
    if isinstance(value, pd.Timestamp):
        assert block.source.kind in blocks.DATE_KINDS
        local, value = value.tz_convert(block.source.zone), value.timestamp()
    missing = pd.isna(value)
    match block:
        case blocks.Bins() if value == 0 and block.source.zeros == "absent":
            return []
        case blocks.Bins() if missing:
            return [(block.n_bins, 1)] if len(block.columns) > block.n_bins else []
        case blocks.Bins() if value in block.special_values:
            return [(block.n_bins + 1 + list(block.special_values).index(value), 1)]
        case blocks.Bins():
            return [((value >= block.edges).sum(), 1)]
        case blocks.Buckets():
            passed = np.where(block.goes_up, value >= block.edges, value > block.edges)
            return [] if missing else [(passed.sum(), 1)]
        case blocks.Categories():
            found = np.flatnonzero(pd.isna(block.values) if missing else block.values == value)
            bucket = [(len(block.values), 1)] if block.handle_unknown == "bucket" else []
            return [(position, 1) for position in found] or bucket
        case blocks.Hashed():  # an integer's tag is -2
            return [(mix64(value ^ mix64(-2)) % len(block.columns), 1)]
        case blocks.Passthrough():
            return [(0, value)]
        case blocks.Standardised() if missing or value in block.special_values:
            return [(1, 1)]
        case blocks.Standardised():
            return [(0, (value - block.centre) / block.scale)]
        case blocks.CalendarPart():
            parts = {"month": local.month - 1, "weekday": local.weekday(), "hour": local.hour}
            return [(parts[block.part], 1)]
        case blocks.Transformed():
            return enumerate(block.transformer.transform([[value]])[0])


def columns_of(layout, field):
    return [column for start, stop in layout.spans(field) for column in range(start, stop)]


def combinations(inputs, members):
    """Of input columns, in the order of an exact cross."""
    parts = [
        itertools.combinations_with_replacement(columns_of(inputs, field), len(list(repeats)))
        for field, repeats in itertools.groupby(members)
    ]
    return [list(itertools.chain(*chosen)) for chosen in itertools.product(*parts)]


def row_entries(block, row, inputs):
    """The (position, value) of a block's entries, from a row of numbers."""
    match block:
        case blocks.Copied():
            for c in set(range(len(row))) - set(block.skipped):
                scaled = block.scales is not None
                yield c, row[c] * (block.scales[(c >= block.starts).sum() - 1] if scaled else 1)
        case blocks.Folded():
            for c in set(range(len(row))) - set(block.skipped):
                yield (mix64(c) if block.mix else c) % len(block.columns), row[c]
        case blocks.BucketNumbers():
            side = "right" if block.closed == "left" else "left"
            numbers = np.searchsorted(block.edges, row, side)
            yield from enumerate(np.where(np.isnan(row), len(block.edges) + 1, numbers))
        case blocks.Embedded(reducer="sum"):
            yield from enumerate(row @ block.table)
        case blocks.Cross():
            for position, columns in enumerate(combinations(inputs, block.members)):
                if not (product := math.prod(row[c] for c in columns)):
                    continue
                key = 0
                for column in columns:
                    key = mix64(key ^ column)
                yield position if block.exact else (key >> 32) * len(block.columns) >> 32, product
        case blocks.XorCrosses():
            for members in block.crosses:
                for columns in combinations(inputs, members):
                    yield np.bitwise_xor.reduce(columns), row[columns].prod()
        case blocks.Term():
            cells = np.array(block.scale)
            for member in block.members:
                values = row[columns_of(inputs, member.field)] - member.centre
                if member.groups is not None:
                    values = np.bincount(member.groups, values, member.size)
                cells = np.multiply.outer(cells, values)
            yield from enumerate(cells.ravel() if block.keys is None else cells.ravel()[block.keys])


def all_blocks(description):
    own = map(description.field_block, range(description.layout.n_fields))
    return [*description.blocks, *filter(None, own)]


def interpret(description, X):
    rows = X.toarray() if sparse.issparse(X) else np.asarray(X)
    result = np.zeros((len(rows), description.layout.n_columns))
    for block, (row, out) in itertools.product(
        all_blocks(description), zip(rows, result, strict=True)
    ):
        if source := getattr(block, "source", None):
            items = row[source.column] if source.lists else [row[source.column]]
            entries = [entry for item in items for entry in value_entries(block, item)]
        else:
            entries = row_entries(block, row, description.inputs)
        for position, value in entries:
            out[block.columns[position]] += value
    return result


def assert_reproduces(encoder, X):
    expected = encoder.transform(X)
    expected = expected.toarray() if sparse.issparse(expected) else expected
    assert_allclose(interpret(encoder._description(), X), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_the_description_reproduces_transform(name):
    encoder, X = CASES[name]
    encoder = clone(encoder).fit(X, Y[: X.shape[0]])
    saved = pickle.dumps(encoder)
    assert_reproduces(encoder, X[:60])
    assert pickle.dumps(encoder) == saved


def test_every_encoder_has_a_case():
    public = [getattr(skdisc, name) for name in skdisc.__all__]
    encoders = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Encoder)}
    assert encoders == {type(encoder) for encoder, _ in CASES.values()}


def test_the_search_case_has_merged_bins_and_listed_keys():
    terms = clone(CASES["search"][0]).fit(FIELDS, Y)._description().blocks[1:]
    assert any(term.keys is not None for term in terms)
    assert any(member.groups is not None for term in terms for member in term.members)


def test_bins_with_given_ids():
    tables = [3, 1], [0, 1], [4, 0, 4, 2, 1], [0.0, 1, 2, -1, 3], [0, 3]
    assert_reproduces(skdisc.PercentileDiscretizer.from_tables(*tables, out_bits=3), NUMBERS[:60])


def test_a_wide_input_is_described_lazily():
    X = sparse.csr_array(([1.0, 2.0], [2**39, 2**39], [0, 1, 2]), shape=(2, 2**40))
    description = skdisc.PercentileDiscretizer(2).fit(X)._description()
    assert description.field_block(7) is None
    assert description.field_block(2**39).edges.tolist() == [1.5]
    labels = output_labels(description, np.array([0, 3 + 7, 3 + 2**39]), given_labeller(None))
    assert list(labels) == [f"x{2**39} in [-inf, 1.5)", "x7", f"unused {3 + 2**39}"]


def test_labels_can_leave_out_their_field_whatever_a_value_holds():
    X = [{"a": "p ^ q", "b": 1.0}, {"a": "", "b": 2.0}]
    encoder = skdisc.TableEncoder(2).fit(X)
    expander = skdisc.SparseKernelExpander(keep_inputs=False).fit(encoder.transform(X))

    def inputs(columns, omit=None):
        return output_labels(encoder._description(), columns, encoder._input_labeller(), omit)

    labels = output_labels(expander._description(), np.array([0, 5]), inputs, "a^b")
    assert list(labels) == ['"" ^ [-inf, 1.5)', "p ^ q ^ (missing)"]
