"""Docstrings that share their entries."""

import inspect
import re
import subprocess
import sys

import pytest

import skdisc
from skdisc._core.docstrings import shared_entries

ENTRIES = """
size : int
    How many.
tol : float
    How near,
    at the most.
"""


def first(size):
    """Do something.

    Parameters
    ----------
    size : str
        How large.
    """


def test_an_entry_comes_from_the_first_source_that_has_it():
    @shared_entries(first, ENTRIES)
    class Second:
        def method(self):
            """Do more.

            $tol $size
            """

    assert inspect.getdoc(Second.method) == (
        "Do more.\n\ntol : float\n    How near,\n    at the most.\nsize : str\n    How large."
    )


def test_an_unknown_name_is_an_error():
    def second():
        """Do more.

        $shuffle
        """

    with pytest.raises(KeyError, match="shuffle"):
        shared_entries(ENTRIES)(second)


@pytest.mark.parametrize(
    "module",
    [skdisc, skdisc.nn, skdisc.inspection, skdisc.io, skdisc.export],
)
def test_no_public_docstring_keeps_a_reference(module):
    for public in (getattr(module, name) for name in module.__all__):
        methods = inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else []
        for documented in (public, *dict(methods).values()):
            assert not re.search(r"^ *\$\w", documented.__doc__ or "", re.MULTILINE), documented


def test_the_package_imports_without_docstrings():
    code = "import skdisc; print(skdisc.SparseFMRegressor.__doc__)"
    assert subprocess.check_output([sys.executable, "-OO", "-c", code], text=True) == "None\n"
