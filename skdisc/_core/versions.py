"""The report for bug reports and benchmarks."""

import platform
from importlib.metadata import version

from skdisc._core import runtime
from skdisc._core.threads import INSTRUCTION_SETS, instruction_set, thread_count
from skdisc._version import __version__


def show_versions() -> None:
    """Print what a bug report needs to say about this installation.

    That is the versions of skdisc, Python and the main dependencies, whether skdisc was built with
    OpenMP, the default number of threads, and the instruction set in use.

    Examples
    --------
    >>> import skdisc
    >>> skdisc.show_versions()  # doctest: +ELLIPSIS, +NORMALIZE_WHITESPACE
    skdisc: ...
    instruction set: ...
    """
    openmp = runtime.openmp_version()
    facts = {
        "skdisc": __version__,
        "Python": platform.python_version(),
        "system": platform.platform(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "OpenMP": f"yes ({openmp})" if openmp else "no: built without it, so one thread is used",
        "threads": thread_count(None),
        "instruction set": INSTRUCTION_SETS[instruction_set()],
    }
    for name, fact in facts.items():
        print(f"{name:>15}: {fact}")
