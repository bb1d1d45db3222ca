"""Files of every released format still load, give the same output, and go on training.

write.py made them, and says what they hold. If a test here fails, mend the code, not the file.
"""

import io
import pickle
import shutil
from pathlib import Path

import joblib
import pytest
import skops.io
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc import nn
from skdisc._core.estimator import FORMAT_VERSION, Estimator
from skdisc._table.migration import with_tallies

HERE = Path(__file__).parent
MODELS, CHECKPOINTS = sorted(HERE.glob("v*/*.pkl")), sorted(HERE.glob("v*/*.checkpoint"))


def label(path):
    return f"{path.parent.name}/{path.stem}"


def load(path):
    return pickle.loads(path.read_bytes())


def output(steps, rows):
    for step in steps:
        method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(step, m))
        rows = getattr(step, method)(rows)
    return rows.toarray() if sparse.issparse(rows) else rows


def assert_close(actual, expected):
    """BLAS and the C library's exp round differently from one machine to the next."""
    assert actual.dtype == expected.dtype
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def names_in(path):
    """The module and name of everything that a file imports."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    data = path.read_bytes()
    Recorder(io.BytesIO(data.split(b"\n", 2)[2] if path in CHECKPOINTS else data)).load()
    return names


def as_loaded(steps, folder):
    return steps


def through_joblib(steps, folder):
    joblib.dump(steps, folder / "steps")
    return joblib.load(folder / "steps", mmap_mode="r")


def through_skops(steps, folder):
    data = skops.io.dumps(steps)
    ours = [name for name in skops.io.get_untrusted_types(data=data) if name.startswith("skdisc.")]
    return skops.io.loads(data, trusted=[*ours, "numpy.dtype"])


@pytest.mark.parametrize("route", [as_loaded, through_joblib, through_skops])
@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_saved_model_predicts_and_goes_on_training(path, route, tmp_path):
    saved = load(path)
    steps, X = route(saved["steps"], tmp_path), saved["X"]
    assert_close(output(steps, X), saved["expected"])
    assert all(step.get_params() and repr(step) for step in steps)
    if "names" in saved:
        assert steps[-1].get_feature_names_out().tolist() == saved["names"]
    if "continued" in saved:
        steps[-1].partial_fit(output(steps[:-1], X), saved["y"])
        assert_close(output(steps, X), saved["continued"])


@pytest.mark.parametrize("path", sorted(HERE.glob("v1/*.pkl")), ids=label)
def test_a_model_of_format_1_that_was_saved_again_in_format_2(path, monkeypatch, tmp_path):
    set_state = Estimator.__setstate__

    def relabel(estimator, state):
        """Format 2 added the tallies to a table's fields on loading them, and nothing else."""
        if "_field_states" in state:
            state["_field_states"] = with_tallies(state["_field_states"], state["min_frequency"])
        set_state(estimator, state | {"_format_version": 2})

    monkeypatch.setattr(Estimator, "__setstate__", relabel)
    test_a_saved_model_predicts_and_goes_on_training(path, as_loaded, tmp_path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["table", "percentile", "batch_one_hot"])
@pytest.mark.parametrize("suffix", ["", "_partial"])
def test_an_encoder_keeps_the_rules_of_its_format_until_the_next_fit(version, name, suffix):
    saved = load(HERE / f"v{version}" / f"{name}{suffix}.pkl")
    (encoder,), X = saved["steps"], saved["X"]
    if encoder._can_summarise():
        encoder.partial_fit(X)
    encoder = pickle.loads(pickle.dumps(encoder))
    assert encoder._input_format == version
    assert encoder.fit(X, saved.get("y"))._input_format == FORMAT_VERSION


@pytest.mark.parametrize("path", CHECKPOINTS, ids=label)
def test_a_saved_checkpoint_resumes(path, tmp_path):
    run = load(path.with_suffix(".run"))
    checkpoint, batches = shutil.copyfile(path, tmp_path / "checkpoint"), run["batches"]
    if "task" in run:
        pipeline = skdisc.tabular_pipeline(run["task"], random_state=0)
    else:
        pipeline = make_pipeline(*run["steps"])
    arguments = run.get("arguments", {})
    skdisc.fit_stream(pipeline, lambda: batches, epochs=2, checkpoint=checkpoint, **arguments)
    assert_close(output(pipeline, batches[0][0]), run["expected"])


def test_the_files_name_every_public_class_and_no_private_one_but_the_fields():
    assert CHECKPOINTS
    names = set().union(*map(names_in, HERE.glob(f"v{FORMAT_VERSION}/*")))
    public = {
        (module.__name__, name)
        for module in (skdisc, nn)
        for name in module.__all__
        if isinstance(getattr(module, name), type)
    }
    foreign = ("builtins", "datetime", "numpy", "scipy")
    others = {name for name in names if name[0].partition(".")[0] not in foreign}
    assert others == public | {("skdisc._core.fields", "Fields"), ("skdisc._core.layout", "Layout")}


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/*.matrix")), ids=label)
def test_a_saved_matrix_keeps_its_fields(path):
    crossed = skdisc.SparseKernelExpander("x0^x4").fit(load(path))
    assert list(crossed.fields_) == ["x0", "x1", "x2", "x3", "x4", "x0^x4"]
