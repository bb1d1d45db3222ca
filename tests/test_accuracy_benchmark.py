"""The accuracy benchmark, on a small generated table. No test depends on a measured time."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy, accuracy_report


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=1000), "id": rng.integers(0, 400, 1000)})
    rows = rows.assign(id="n" + rows["id"].astype(str), median_house_value=1e5 * rows["x"])
    rows.loc[::9, "id"] = None
    (tmp_path / "california").mkdir()
    rows.to_csv(tmp_path / "california/housing.csv.gz", index=False)
    return tmp_path


def test_runs_merge_and_the_page_shows_them_all(folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "catboost", None)
    path, page = folder / "results.json", folder / "accuracy.md"
    page.write_text((Path(__file__).parents[1] / "docs/accuracy.md").read_text() + "My words.\n")
    run = ["--data", str(folder), "--json", str(path), "--tables", "california", "adult"]
    assert accuracy.main([*run, "--models", "hgb", "catboost"]) == 0
    assert accuracy.main([*run, "--models", "skdisc", "--seeds", "2"]) == 0
    assert accuracy.main(["--json", str(path), "--page", str(page), "--models"]) == 0
    measured = json.loads(path.read_text())["california"]
    assert {name: len(run["losses"]) for name, run in measured.items()} == {"hgb": 1, "skdisc": 2}
    for run in measured.values():
        assert max(run["losses"]) < 5e4
        assert f"| {np.mean(run['losses']):,.0f} |" in page.read_text()
    assert "My words." in page.read_text()
    printed = capsys.readouterr().out
    assert "CatBoost: skipped" in printed
    assert "adult: skipped" in printed


def test_without_data_only_flights_runs(monkeypatch, capsys):
    asked = []
    monkeypatch.setattr(accuracy, "_run_table", lambda name, *_: asked.append(name))
    accuracy.main([])
    assert asked == ["flights"]
    assert "only flights" in capsys.readouterr().out


def test_verdicts_use_the_mean_and_the_tables_that_both_ran():
    def run(losses, seconds):
        return {"losses": losses, "seconds": [seconds]}

    results = {
        "adult": {"skdisc": run([0.27, 0.29], 2), "catboost": run([0.275], 30)},
        "bank": {"skdisc": run([0.2795], 100)},
    }
    _, adult, bank = accuracy_report.loss_cells(results)
    assert (adult[1], adult[5], adult[-1]) == ("0.2800", "CatBoost", "misses must")
    assert bank[-1] == "meets must"
    assert accuracy_report.time_cells(results)[-1] == ["Total", "102.00 s", "-", "-", "-", "-"]
    assert "15x our time. That meets the must" in accuracy_report.time_verdict(results)


def test_another_json_file_is_not_overwritten(tmp_path):
    path = tmp_path / "speed.json"
    path.write_text('{"scale": 1}')
    with pytest.raises(SystemExit):
        accuracy.main(["--json", str(path)])
    assert path.read_text() == '{"scale": 1}'
