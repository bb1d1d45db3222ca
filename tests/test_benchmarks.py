"""The benchmark's checks and verdicts. No test depends on a measured time."""

import json
import sys

import pytest

from benchmarks.harness import Contest, Job, Options, Rival, Side, expect, run_job
from benchmarks.jobs import JOBS
from benchmarks.records import Result, Timing
from benchmarks.speed import main


@pytest.mark.parametrize("job", JOBS)
def test_each_job_agrees_with_scikit_learn_and_skips_missing_rivals(job, tmp_path, monkeypatch):
    for package in ("torch", "vowpalwabbit"):
        monkeypatch.setitem(sys.modules, package, None)
    path = tmp_path / "results.json"
    assert main([job, "--scale", "0.005", "--repeats", "1", "--json", str(path)]) == 0
    (result,) = json.loads(path.read_text())["results"]
    for rival in result["rivals"]:
        missing = rival["name"] in ("torch.searchsorted", "Vowpal Wabbit")
        assert (rival["seconds"] is None) == missing == ("not installed" in rival["note"])


def test_different_results_void_a_job():
    rival = Rival("other", lambda: Side("", lambda: 2), lambda a, b: expect(a == b, "1 is not 2"))
    job = Job("job", "", 1, 2, lambda *_: Contest("", Side("", lambda: 1), [rival]))
    result = run_job(job, Options(repeats=1))
    assert result.verdict == "void: results differ"
    assert "1 is not 2" in result.rivals[0].note


@pytest.mark.parametrize(
    ("seconds", "loss", "verdict"),
    [
        (1, 1.01, "meets goal"),
        (2, 1, "meets must"),
        (3, 1, "below must"),
        (1, 1.02, "void: loss too high"),
    ],
)
def test_the_fastest_rival_sets_the_ratio_and_the_loss(seconds, loss, verdict):
    rivals = [
        Timing("slow", seconds=60, loss=5),
        Timing("fast", seconds=6, loss=1),
        Timing("shown only", seconds=1, sets_ratio=False),
        Timing("missing"),
    ]
    result = Result("job", "", "", 3, 6, Timing("skdisc", seconds=seconds, loss=loss), rivals)
    assert (result.ratio, result.verdict) == (6 / seconds, verdict)
