"""Prints results."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib

import skdisc
from benchmarks.harness import Options
from benchmarks.records import Limit, Result, SmallCall, Timing
from skdisc._core.memory import physical_memory
from skdisc._core.threads import INSTRUCTION_SETS, instruction_set, thread_count

_PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "catboost",
    "duckdb",
    "glum",
    "lightgbm",
    "onnxruntime",
    "polars",
    "torch",
    "vowpalwabbit",
)


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version(), "skdisc": skdisc.__version__}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "processor": _processor(),
        "cores": joblib.cpu_count(),
        "memory_gib": round(physical_memory() / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": thread_count(None),
        "instruction_set": INSTRUCTION_SETS[instruction_set()],
        "versions": versions,
    }


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def heading(machine: dict[str, Any], options: Options) -> str:
    lines = [
        "{processor}, {cores} cores; skdisc uses {threads} and {instruction_set}".format(**machine),
        ", ".join(f"{package} {version}" for package, version in machine["versions"].items()),
        f"Best of up to {options.repeats}. A ratio is the rival's time over ours.",
    ]
    if options.scale != 1:
        lines.append(f"Rows are scaled by {options.scale:g}; must and goal are set for scale 1.")
    return "\n".join(lines)


def details(result: Result) -> str:
    lines = [f"{result.job}: {result.title} on {result.workload}", _line(result.ours, None)]
    lines += [_line(rival, result.ratio_to(rival)) for rival in result.rivals]
    return "\n".join(lines)


def _line(timing: Timing, ratio: float | None) -> str:
    loss = "" if timing.loss is None else f"held-out loss {timing.loss:.4f}"
    objective = "" if timing.objective is None else f"objective {timing.objective:.6f}"
    role = "" if timing.sets_ratio else "shown only"
    remarks = "; ".join(filter(None, [timing.settings, loss, objective, role, timing.note]))
    return f"  {timing.name:28}{duration(timing.seconds):>10}{times(ratio):>10}  {remarks}"


def summary(results: list[Result]) -> str:
    row = "{:18}{:>10}{:>10}{:>10}{:>8}{:>8}{:>11}  {}".format
    lines = [row("job", "skdisc", "rival", "ratio", "must", "goal", "ours/copy", "verdict")]
    for result in results:
        seconds = result.ours.seconds, result.rival.seconds if result.rival else None
        ratios = result.ratio, result.must, result.goal, result.times_copy
        lines.append(row(result.job, *map(duration, seconds), *map(times, ratios), result.verdict))
    lines.append("ours/copy: our time over that of copying as many bytes as we read and write.")
    return "\n".join(lines)


Cells = list[list[str]]  # a table; its first row is the header


def limit_cells(limits: list[Limit]) -> Cells:
    return [["Call", "Measured", "Figure", "Limit", "Verdict"]] + [
        [
            limit.call,
            limit.basis,
            f"{limit.value:.2f}{limit.unit}",
            f"{limit.most:g}{limit.unit}",
            "within" if limit.value <= limit.most else "over",
        ]
        for limit in limits
    ]


def small_call_cells(calls: list[SmallCall]) -> Cells:
    return [["Call", "Rows", "2^10 columns", "2^24 columns", "Wide / narrow"]] + [
        [c.call, str(c.n_rows), duration(c.narrow), duration(c.wide), times(c.wide / c.narrow)]
        for c in calls
    ]


def aligned(cells: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def rate(n_rows: int, seconds: float) -> str:
    """Rows per second, to two digits."""
    return f"{float(f'{n_rows / seconds:.2g}'):,.0f}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3g}x"
