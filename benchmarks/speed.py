"""The command line of the speed benchmarks."""

import argparse
import json
import math
from dataclasses import asdict
from pathlib import Path

from benchmarks import report
from benchmarks.harness import MissingPackageError, Options, run_job
from benchmarks.jobs import JOBS


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time skdisc beside its rivals. A ratio is the rival's time over ours.",
        epilog="jobs:\n" + "\n".join(f"  {name:18}{job.title}" for name, job in JOBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("jobs", nargs="*", metavar="job", help="the jobs to run (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows (default: 1)")
    parser.add_argument("--repeats", type=int, default=5, help="take the best of N (default: 5)")
    parser.add_argument("--data", type=Path, help="the folder of tables that tables.py reads")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    given = parser.parse_args(arguments)
    for name in given.jobs:
        if name not in JOBS:
            parser.error(f"unknown job {name!r}; choose from {', '.join(JOBS)}")
    if not 0 < given.scale < math.inf or given.repeats < 1:
        parser.error("--scale and --repeats must be positive")
    if given.data is not None and not given.data.is_dir():
        parser.error(f"--data must be a folder; got {given.data}")
    if given.json is not None and not given.json.parent.is_dir():
        parser.error(f"--json needs the folder {given.json.parent} to exist")
    return given


def main(arguments: list[str]) -> int:
    """Returns 1 if skdisc and a rival computed different things."""
    given = parse_arguments(arguments)
    options = Options(given.scale, given.repeats, given.data)
    machine = report.environment()
    print(report.heading(machine, options), flush=True)
    results = []
    for name in dict.fromkeys(given.jobs or JOBS):
        try:
            results.append(run_job(JOBS[name], options))
        except (MissingPackageError, FileNotFoundError) as error:
            print(f"\n{name}: skipped: {error}", flush=True)
        else:
            print("\n" + report.details(results[-1]), flush=True)
    print("\n" + report.summary(results))
    if given.json is not None:
        records = [{**asdict(result), "ratio": result.ratio} for result in results]
        settings = {"scale": options.scale, "repeats": options.repeats}
        given.json.write_text(json.dumps({**settings, **machine, "results": records}, indent=1))
    return int(any(result.disagrees for result in results))
