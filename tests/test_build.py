"""setup.py, run on a package of three empty kernels, up to the point where it would compile."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[1] / "setup.py"
FILES = {
    "__init__.py": "",
    "inner.h": "",
    "outer.h": '#include "skdisc/inner.h"\n',
    "other.h": "#include <math.h>\n",
    "shared.pxd": 'cdef extern from "skdisc/outer.h":\n    pass\n',
    "through_pxd.pyx": "cimport skdisc.shared\n",
    "direct.pyx": 'cdef extern from "skdisc/other.h":\n    pass\n',
    "plain.pyx": "",
}
SCRIPT = """
import json, runpy, sys, setuptools
setuptools.setup = lambda ext_modules, **_: print(
    json.dumps({extension.name: extension.depends for extension in ext_modules})
)
runpy.run_path(sys.argv[1])
"""


@pytest.mark.skipif(not SETUP.exists(), reason="needs the source tree")
def test_a_header_is_a_dependency_only_of_the_kernels_that_include_it(tmp_path):
    (tmp_path / "skdisc").mkdir()
    for name, text in FILES.items():
        (tmp_path / "skdisc" / name).write_text(text)
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, SETUP], cwd=tmp_path)
    assert json.loads(output.splitlines()[-1]) == {
        "skdisc.through_pxd": ["skdisc/inner.h", "skdisc/outer.h"],
        "skdisc.direct": ["skdisc/other.h"],
        "skdisc.plain": [],
        "skdisc._core.cython_utility": [],
    }
