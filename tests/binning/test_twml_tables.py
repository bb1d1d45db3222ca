import pickle

import numpy as np
import pytest
from scipy import sparse

from skdisc import PercentileDiscretizer


def twml_position(entries, value):
    low, high = 0, len(entries) - 1
    if value <= entries[low]:
        return low
    if value >= entries[high]:
        return high
    while True:
        middle = (low + high) // 2
        if entries[middle] <= value <= entries[middle + 1]:
            return middle
        low, high = (middle, high) if value > entries[middle] else (low, middle)


@pytest.mark.parametrize(("listed", "given"), [("f4", "f4"), ("f8", "f8"), ("f8", "f4")])
def test_ids_are_twmls_for_any_table(listed, given, each_instruction_set):
    rng = np.random.default_rng(0)
    pool = np.r_[-np.inf, np.inf, -0.0, 1 + 1e-12, 1 - 1e-12, 1e-60, np.arange(-12, 13) / 10]
    tried = np.r_[pool, pool + 0.05].astype(given)
    tried = np.r_[tried, np.nextafter(tried, np.inf), np.nextafter(tried, -np.inf)]
    X = sparse.csr_array(
        (np.tile(tried, 5), np.repeat(range(5), len(tried)), range(5 * len(tried) + 1))
    )
    for _ in range(40):
        sizes = rng.integers(1, rng.choice([4, 12, 70]), 5)
        tables = [np.sort(rng.choice(rng.choice(pool, rng.integers(1, 30)), n)) for n in sizes]
        tables = [table.astype(listed) for table in tables]
        starts, ids = np.cumsum(sizes) - sizes, rng.permutation(sizes.sum())
        features = rng.permutation(5)
        layer = PercentileDiscretizer.from_tables(
            range(5), features, ids, np.concatenate(tables), starts, out_bits=9
        )
        expected = [
            ids[starts[k] + twml_position(tables[k].astype(given), value)]
            for k in features
            for value in tried
        ]
        assert pickle.loads(pickle.dumps(layer)).transform(X).indices.tolist() == expected
