"""The public entry to the ONNX export, which works without onnx until it is called."""

from typing import Any


def to_onnx(model: Any, *, offset: str | int | None = None) -> Any:
    """Write a fitted model as an ONNX graph of standard operators.

    Parameters
    ----------
    model : estimator or Pipeline
        An additive or wide-and-deep estimator, or skdisc's encoders and crosses followed by a
        linear model, a network or a factorisation machine.
    offset : str or 0, optional
        The name of an input that is added to the score, or 0 for the rate per unit. A model that
        was fitted with an offset needs it.

    Returns
    -------
    onnx.ModelProto
        It has an input of shape (n, 1) for each column that the model reads, named after it.
        Numbers are doubles, with NaN for missing, and dates are seconds since 1970. Text is
        strings, with "" for missing. Each input's `doc_string` says what it takes. The outputs
        are `label` and `probabilities`, in the order of `classes_`, or else `prediction`.

    Raises
    ------
    ValueError
        With the field's name, if it cannot be expressed exactly: hashed text, a list column or
        another library's transformer.

    Examples
    --------
    >>> from skdisc import AdditiveRegressor
    >>> from skdisc.export import to_onnx
    >>> X = [{"age": 20 + i, "job": "ab"[i % 2]} for i in range(40)]
    >>> exported = to_onnx(AdditiveRegressor(random_state=0).fit(X, range(40)))
    >>> [(each.name, each.doc_string) for each in exported.graph.input]
    [('age', 'numbers; NaN is missing'), ('job', "text; '' is missing")]
    """
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError('to_onnx needs onnx: pip install "skdisc[onnx]"') from error
    from skdisc.export._onnx.model import write_model

    return write_model(model, offset)
