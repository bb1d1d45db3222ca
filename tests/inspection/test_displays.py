import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skdisc import (
    HashLimitBits,
    SparseKernelExpander,
    SparseLinearClassifier,
    SparseLinearRegressor,
    TableEncoder,
)
from skdisc.inspection import FieldEffectDisplay, FieldImportanceDisplay, explain, weights

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_curve_bars_and_heat_map_show_the_contributions(table, regression):
    X = table[0]
    display = FieldEffectDisplay.from_estimator(regression, X, ["age", 1, ("city", "age")])
    (curve, bars, heat), listed = display.axes_, pd.DataFrame(weights(regression))
    assert_allclose(
        curve.lines[0].get_ydata()[:-1],
        listed.dropna(subset="lower").query("field == 'age'").weight,
    )
    assert [text.get_text() for text in curve.texts] == ["(missing)"]
    assert bars.get_yticklabels()[0].get_text() == "pilot"
    assert bars.patches[0].get_width() == listed.query("label == 'job=pilot'").weight.item()

    X = X.dropna()
    parts, pair = explain(regression, X), display.effects[2]
    across = np.searchsorted(pair.x.edges[1:-1], X["age"], side="right")
    down = X["city"].map(pair.y.labels.index)
    expected = parts.contributions[:, parts.names.index("age^city")]
    assert_allclose(heat.collections[0].get_array()[down, across], expected, atol=1e-5)


def test_importance_is_the_mean_absolute_deviation(table, regression):
    display = FieldImportanceDisplay.from_estimator(regression, table[0], max_fields=3)
    parts = explain(regression, table[0])
    sizes = np.abs(parts.contributions - parts.contributions.mean(0)).mean(0)
    assert_allclose(display.importances, [sizes[parts.names.index(n)] for n in display.names])
    assert_allclose(display.importances, np.sort(sizes)[::-1])
    assert (set(display.names[:3]), len(display.bars_)) == ({"age", "job", "age^city"}, 3)


def test_many_classes(table, three_classes):
    X = table[0]
    every = FieldEffectDisplay.from_estimator(three_classes, X, ["age", "job", "age^city"])
    assert [t.get_text() for t in every.axes_[0].get_legend().get_texts()] == ["low", "mid", "top"]
    assert "class" in every.axes_[2].get_title()
    one = FieldEffectDisplay.from_estimator(three_classes, X, "age", target="top")
    assert_allclose(one.effects[0].effects[:, 0], every.effects[0].effects[:, 2])


def test_every_kind_of_field_is_drawn():
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 400, n), "D"),
            "tail": rng.lognormal(0, 3, n),
            "raw": rng.normal(size=n),
            "flag": rng.integers(0, 2, n),
            "same": 1.0,
            "id": rng.integers(0, 99, n).astype(str),
            "gone": 0,
        }
    )
    encoder = TableEncoder(encodings={"raw": "passthrough", "id": "hashed", "gone": "drop"})
    crosses = SparseKernelExpander("when^tail,id^when:weekday,flag^id^same,id^id,gone^id")
    y = rng.normal(size=n)
    pipeline = make_pipeline(encoder, crosses, SparseLinearRegressor(max_iter=1, tol=None))
    display = FieldEffectDisplay.from_estimator(pipeline.fit(X, y), X, list(crosses.fields_))
    display.figure_.set_layout_engine("none")
    display.figure_.savefig(io.BytesIO(), dpi=20)
    kinds = {panel.name: panel.kind for panel in display.effects}
    assert [n for n in kinds if kinds[n] == "curve"] == ["when", "tail", "raw", "flag"]
    assert {n for n in kinds if kinds[n] == "heat map"} == {"when^tail", "id^when:weekday"}
    assert display.axes_[1].get_xscale() == "symlog"
    folded = make_pipeline(encoder, HashLimitBits(4), pipeline[-1]).fit(X, y)
    assert [p.name for p in FieldEffectDisplay.from_estimator(folded, X).effects] == ["(other)"]


def test_linear_fields_and_given_edges_are_drawn_in_their_own_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kg": rng.uniform(50, 90, 400), "age": rng.uniform(20, 80, 400)})
    y = X["kg"] / 2 + (X["age"] >= 40)
    X.loc[:19, "kg"], y[:20] = np.nan, y[:20] - X["kg"][:20] / 2
    encoder = TableEncoder(encodings={"kg": "linear", "age": [10, 40]})
    pipeline = make_pipeline(encoder, SparseLinearRegressor(optimizer="newton", alpha=1e-9))
    line, steps = FieldEffectDisplay.from_estimator(pipeline.fit(X, y), X, list(X)).effects
    middles = (line.x.edges[:-1] + line.x.edges[1:]) / 2
    # The missing weights were given the effect of 0 kg.
    assert line.effects[:, 0] - line.others["(missing)"] == pytest.approx(middles / 2, rel=1e-3)
    assert steps.x.edges[1:-1].tolist() == [10, 40]
    assert steps.effects[2] - steps.effects[1] == pytest.approx(1, rel=1e-2)


def test_users_text_is_never_a_formula():
    broken = [r"$\no{$", "_$^$", "<b>$\\$x$"]
    X = pd.DataFrame({broken[0]: broken * 4, broken[1]: np.repeat(broken, 4)})
    X[broken[2]] = [*range(11), np.nan]
    pipeline = make_pipeline(TableEncoder(), SparseKernelExpander(), SparseLinearClassifier())
    pipeline.fit(X, broken * 4)
    for display in (FieldEffectDisplay, FieldImportanceDisplay):
        picture = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            display.from_estimator(pipeline, X).figure_.savefig(picture, format="svg")
        assert f">{broken[0]}<" in picture.getvalue()


def test_the_legend_names_a_class_that_starts_with_an_underscore():
    X, classes = pd.DataFrame({"a": range(30)}), ["_rest", "a", "b"]
    pipeline = make_pipeline(TableEncoder(), SparseLinearClassifier()).fit(X, classes * 10)
    (ax,) = FieldEffectDisplay.from_estimator(pipeline, X, "a").axes_
    assert [text.get_text() for text in ax.get_legend().get_texts()] == classes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fields": "agee"}, "Did you mean 'age'"),
        ({"fields": ("age", "age")}, "no cross of"),
        ({"fields": []}, "fields is empty"),
        ({"fields": 99}, "field number"),
        ({"target": 1}, "one score"),
        ({"fields": "age", "ax": [None, None]}, "one Axes per field"),
        ({"max_categories": 0}, "max_categories"),
    ],
)
def test_clear_errors(arguments, message, table, regression):
    with pytest.raises(ValueError, match=message):
        FieldEffectDisplay.from_estimator(regression, table[0], **arguments)
    assert not pyplot.get_fignums()


def test_only_the_displays_need_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import skdisc.inspection as i;"
        "i.FieldEffectDisplay.from_estimator(None, None)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install matplotlib" in run.stderr.splitlines()[-1]
