"""The tables of the accuracy benchmark, from its results."""

from statistics import fmean
from typing import Any

from benchmarks.accuracy_models import MODELS
from benchmarks.report import Cells, duration, times

# By table, then by model: "losses" and "seconds" for each seed, "version" and "hardware".
Results = dict[str, dict[str, dict[str, Any]]]

# The highest mean test loss that `tabular_pipeline` may have.
MUST = {
    "adult": 0.2745,
    "amazon": 0.1510,
    "avazu": 0.4050,
    "bank": 0.2795,
    "california": 46_000,
    "covertype": 0.4600,
    "criteo": 0.4420,
    "flights": 0.4190,
}
MUST_RATIO, GOAL_RATIO = 10, 30  # CatBoost's total fit time over ours


def _means(measured: dict[str, dict[str, Any]], key: str) -> dict[str, float]:
    return {model: fmean(measured[model][key]) for model in MODELS if model in measured}


def _loss(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4f}"


def loss_cells(results: Results) -> Cells:
    titles = [model.title for model in MODELS.values()]
    cells = [["Table", *titles, "Lowest", "Our seeds", "Must", "Verdict"]]
    for table, measured in sorted(results.items()):
        losses, seeds, verdict = _means(measured, "losses"), "-", "-"
        if "skdisc" in losses:
            ours = measured["skdisc"]["losses"]
            seeds = f"{len(ours)}: {_loss(min(ours))} to {_loss(max(ours))}"
            verdict = "meets must" if losses["skdisc"] <= MUST[table] else "misses must"
        lowest = MODELS[min(losses, key=losses.__getitem__)].title if len(losses) > 1 else "-"
        figures = [_loss(losses.get(model)) for model in MODELS]
        cells.append([table, *figures, lowest, seeds, _loss(MUST[table]), verdict])
    return cells


def time_cells(results: Results) -> Cells:
    rows = {table: _means(measured, "seconds") for table, measured in sorted(results.items())}
    complete = [model for model in MODELS if all(model in row for row in rows.values())]
    rows["Total"] = {model: sum(row[model] for row in rows.values()) for model in complete}
    return [["Table", *(model.title for model in MODELS.values()), "CatBoost / skdisc"]] + [
        [
            table,
            *(duration(row.get(model)) for model in MODELS),
            times(row["catboost"] / row["skdisc"] if {"catboost", "skdisc"} <= set(row) else None),
        ]
        for table, row in rows.items()
    ]


def time_verdict(results: Results) -> str:
    rows = [_means(measured, "seconds") for measured in results.values()]
    rows = [row for row in rows if {"catboost", "skdisc"} <= set(row)]
    if not rows:
        return "No table has times for both skdisc and CatBoost."
    ratio = sum(row["catboost"] for row in rows) / sum(row["skdisc"] for row in rows)
    verdict = "meets the must" if ratio >= MUST_RATIO else "is below the must"
    return (
        f"Over {len(rows)} of the {len(MUST)} tables, CatBoost takes {times(ratio)} our time. That "
        f"{'meets the goal' if ratio >= GOAL_RATIO else verdict} "
        f"(must {times(MUST_RATIO)}, goal {times(GOAL_RATIO)})."
    )


def setting_cells(results: Results) -> Cells:
    """Merged runs may differ in these, and then all their values are shown."""
    runs = [(name, run) for measured in results.values() for name, run in measured.items()]
    versions = {f"{MODELS[name].package} {run['version']}" for name, run in runs}
    return [
        ["Setting", "Value"],
        ["Hardware", "; ".join(sorted({run["hardware"] for _, run in runs}))],
        ["Versions", ", ".join(sorted(versions))],
    ]
