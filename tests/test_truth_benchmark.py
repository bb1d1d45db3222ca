import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import truth, truth_crosses, truth_curves
from benchmarks.tables import Table


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(truth, "CASES", truth_curves.CASES[:2])
    monkeypatch.setattr(
        truth_crosses, "crosses_of", lambda _, z=0: [truth_crosses.PLANTED] * bool(z)
    )


def test_it_measures_our_model_and_writes_the_page(small, tmp_path):
    saved, page = tmp_path / "truth.json", tmp_path / "page.md"
    page.write_text("<!-- generated: truth -->\n<!-- end -->\n")
    assert truth.main(["--models", "additive", "--seeds", "1", "--json", str(saved)]) == 0
    for (runs,) in json.loads(saved.read_text())["additive"]["curves"].values():
        assert all(run["error"] < 0.2 and run["coverage"] > 0.8 for run in runs)
    assert truth.main(["--models", "--json", str(saved), "--page", str(page)]) == 0
    assert "| Steps | Additive |" in page.read_text()
    assert "is found | 40 of 40 |" in page.read_text()


def test_a_clear_cross_recurs():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (1500, 2)), columns=["a", "b"])
    y = 3 * X.prod(axis=1).to_numpy() + rng.normal(size=1500) / 2
    moved, recurring = truth_crosses.seed_stability(Table(X, y, np.arange(1500) < 300, "regressor"))
    assert 0 < moved < 0.2
    assert recurring == 1


def test_a_missing_rival_is_skipped(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert truth.main(["--models", "mgcv"]) == 1
    assert "mgcv: skipped: Rscript" in capsys.readouterr().out
