"""The models of the accuracy benchmark: default settings, and text columns as categories."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

import skdisc
from benchmarks.harness import require
from benchmarks.tables import Table

_MOST_HIST_CATEGORIES = 255


class Model(NamedTuple):
    """`build` takes a table and a seed. Converting the frame is part of the model, so is timed."""

    title: str
    package: str
    build: Callable[[Table, int], Any]


def _text_columns(table: Table) -> list[str]:
    return list(table.X.select_dtypes(exclude="number").columns)


def _skdisc(table: Table, seed: int) -> Any:
    return skdisc.tabular_pipeline(table.task, random_state=seed)


def _catboost(table: Table, seed: int) -> Any:
    package, text = require("catboost"), _text_columns(table)
    model = package.CatBoostRegressor if table.task == "regressor" else package.CatBoostClassifier
    return make_pipeline(
        FunctionTransformer(lambda X: X.fillna(dict.fromkeys(text, "(missing)"))),
        model(cat_features=text, random_seed=seed, verbose=False, allow_writing_files=False),
    )


def _lightgbm(table: Table, seed: int) -> Any:
    package, types = require("lightgbm"), dict.fromkeys(_text_columns(table), "category")
    model = package.LGBMRegressor if table.task == "regressor" else package.LGBMClassifier
    names = [f"x{i}" for i in range(table.X.shape[1])]  # it refuses some characters
    return make_pipeline(
        FunctionTransformer(lambda X: X.astype(types).set_axis(names, axis=1)),
        model(random_state=seed, verbose=-1),
    )


def _hist_gradient_boosting(table: Table, seed: int) -> Any:
    text, regression = _text_columns(table), table.task == "regressor"
    model = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value",
        unknown_value=float("nan"),
        max_categories=_MOST_HIST_CATEGORIES,
    )
    return make_pipeline(
        make_column_transformer((codes, text), remainder="passthrough"),
        model(categorical_features=list(range(len(text))) or None, random_state=seed),
    )


MODELS = {
    "skdisc": Model("skdisc", "skdisc", _skdisc),
    "catboost": Model("CatBoost", "catboost", _catboost),
    "lightgbm": Model("LightGBM", "lightgbm", _lightgbm),
    "hgb": Model("HistGradientBoosting", "scikit-learn", _hist_gradient_boosting),
}
