"""Warnings that point at the user's own line, however deep in a pipeline they arise."""

import sys
import warnings
from itertools import takewhile
from traceback import walk_stack

_GO_BETWEENS = ("skdisc.", "sklearn.", "joblib.")


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inner = list(takewhile(lambda module: module.startswith(_GO_BETWEENS), modules))
    warnings.warn(message, category, stacklevel=len(inner) + 1)
