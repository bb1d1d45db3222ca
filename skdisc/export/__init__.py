"""Take a fitted model out of Python."""

from skdisc._core.public import publish as _publish

__all__: list[str] = []

_publish(__name__)
