import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from skdisc import CrossSearch, tabular_pipeline
from skdisc.inspection import weights

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"v": RNG.normal(size=3000), "g": RNG.choice(list("ab"), 3000), "x": RNG.normal(size=3000)}
)
NOISE = RNG.logistic(size=3000) / 2


def fit(task, table, y):
    pipe = tabular_pipeline(task, random_state=0)
    return pipe.set_params(tableencoder__encodings={"v": "passthrough"}).fit(table, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("crossed", [False, True])
def test_a_column_is_learnt_wherever_its_mean_lies(n_classes, crossed):
    def loss(mean, with_zero=False):
        v = TABLE.v.where((TABLE.index > 0) | (not with_zero), -mean)
        y = 2 * v * np.where(crossed & (TABLE.g == "a"), -1, 1) + np.sin(2 * TABLE.x) + NOISE
        y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
        table = TABLE.assign(v=4 * (v + mean))
        pipe = fit("classifier" if n_classes else "regressor", table[:1500], y[:1500])
        if n_classes:
            return log_loss(y[1500:], pipe.predict_proba(table[1500:]))
        return 1 - pipe.score(table[1500:], y[1500:])

    assert max(loss(500), loss(-1e5), loss(20, with_zero=True)) < 1.05 * loss(0)


def test_a_centred_cross_takes_a_zero_for_a_value_and_can_be_read():
    table = TABLE.assign(v=TABLE.v + 100)
    pipe = fit("regressor", table, TABLE.v * (3 + TABLE.x) + TABLE.x + NOISE)
    assert pipe[1].crosses_ == [("v", "x")]
    line = pipe.predict(table.iloc[[0, 0, 0]].assign(v=[-50.0, 0, 50]))
    assert line[1] == pytest.approx((line[0] + line[2]) / 2, rel=1e-4)
    listed = pd.DataFrame(weights(pipe))
    assert listed.label[listed.field == "v^x"].str.startswith("(v - 100) ^ x").all()
    assert_allclose(listed.weight[listed.field == "v"], 3, atol=1)  # the cross has the rest
    assert np.ptp(listed.weight[listed.field == "x"]) < 8  # the cross is not folded into it


def test_a_zero_outside_the_sample_is_noticed():
    X = TABLE[["v"]].to_numpy() + 50
    search = CrossSearch(sample_size=100, random_state=0)
    assert search.fit_transform(X, TABLE.v).shape[1] == 1
    X[0] = 0
    output = search.fit_transform(X, TABLE.v).toarray()
    assert output.shape[1] == 2
    assert abs(output[1:, 1].mean()) < output[1:, 1].std()


def test_a_distant_column_is_chosen_among_many_fields():
    X = np.random.default_rng(0).normal(size=(500, 600))
    y = X[:, 7] * (1 + X[:, 9]) + X[:, 9]
    X[:, 7] += 2000
    assert CrossSearch(max_order=2, random_state=0).fit(X, y).crosses_[0] == ("x7", "x9")
