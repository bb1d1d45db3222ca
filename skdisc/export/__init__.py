"""Take a fitted model out of Python."""

from skdisc._core.public import publish as _publish
from skdisc.export._to_onnx import to_onnx

__all__ = ["to_onnx"]

_publish(__name__)
