"""CatBoost's boosted trees."""

from typing import Any

from benchmarks.harness import require


def classifier() -> Any:
    """With its default settings, but quiet."""
    return require("catboost").CatBoostClassifier(verbose=0, allow_writing_files=False)
