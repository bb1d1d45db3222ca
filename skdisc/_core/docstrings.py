"""Lets docstrings share numpydoc entries, so that each is written once."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_ENTRY = re.compile(r"^(\w+).*\n(?:    .*\n)+", re.MULTILINE)
_REFERENCES = re.compile(r"^( *)(\$\w.*)\n", re.MULTILINE)

ENCODER_ENTRIES = """
dtype : data type, default=np.float32
    The type of the output's values.
n_jobs : int, optional
    The number of threads. By default, every core that the process may use.
fields_ : mapping
    Maps each input column's name to its output columns.
n_features_in_ : int
    The number of input columns.
feature_names_in_ : ndarray of str
    The names of the input columns. Defined only if they are all strings.
y : ignored
    Present for scikit-learn's pipelines.
self
    The fitted encoder.
"""

MODEL_ENTRIES = """
epsilon : float or "auto", default="auto"
    The residual beyond which Huber's loss is linear. "auto" follows the spread of y.
power : float, default=1.5
    For the Tweedie loss, the power of the mean that the variance grows with. It lies strictly
    between 1 (Poisson) and 2 (gamma).
quantile : float, default=0.5
    For the quantile loss, the share of y that should lie below the prediction.
class_weight : dict or "balanced", optional
    A factor on the weight of each class's rows. "balanced" gives every class the same total.
    The predicted probabilities then differ from the classes' real rates.
validation_fraction : float, default=0.1
    The share of the rows that early stopping sets aside if there is no `X_val`.
n_iter_no_change : int, default=3
    Stop after this many passes in a row without progress.
verbose : int, default=0
    1 shows a progress bar with rows per second and the loss.
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of str
    Their names, if they all had names that are strings.
"""

TABLE_MODEL_ENTRIES = """
exposure : str or int, optional
    The name or position of the column of X that holds each row's exposure, such as its years of
    cover. It needs the Poisson, gamma or Tweedie loss. That column is not a field. y is the
    row's total, and `predict` gives the expected total: the rate times the exposure. The fit is
    that of the rate, weighted by the exposure times any `sample_weight`.
frequency_weights : bool, default=False
    Whether `sample_weight` counts the observations that each row stands for, as in grouped
    data. Otherwise only the weights' ratios matter.
n_jobs : int, optional
    The number of threads, by default one for each core. It does not change the result.
verbose : int, default=0
    1 shows a progress bar.
crosses_ : list of tuple of str
    The names of each cross's fields, best first.
gains_ : ndarray of shape (n_crosses,)
    How much each cross improved the fit: its gain in log evidence or, if held-out rows chose
    it, in log likelihood.
"""


def shared_entries(*sources: Any) -> Callable[[T], T]:
    """Decorate a function or a class, whose docstrings may then have lines like ``$tol $shuffle``.

    Each name is replaced by its entry in the first source that has one. A source is a text of
    entries, or a documented class or function. Under ``python -OO`` there is nothing to replace.
    """
    entries: dict[str, str] = {}
    for source in sources:
        text = source if isinstance(source, str) else source.__doc__ or ""
        for entry in _ENTRY.finditer(inspect.cleandoc(text) + "\n"):
            entries.setdefault(entry[1], entry[0])

    def expand(line: re.Match[str]) -> str:
        indent, names = line[1], line[2].replace("$", "").split()
        return textwrap.indent("".join(entries[name] for name in names), indent)

    def decorate(documented: T) -> T:
        for each in (documented, *filter(inspect.isfunction, vars(documented).values())):
            if each.__doc__:
                each.__doc__ = _REFERENCES.sub(expand, each.__doc__)
        return documented

    return decorate
